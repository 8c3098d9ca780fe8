# A spoke, registered by hand. Its Secret holds a kubeconfig with inline credentials:
#   kubectl -n cluster-registry create secret generic east --from-file=kubeconfig=east.yaml
apiVersion: clusterregistry.k8s.cisco.com/v1alpha1
kind: Cluster
metadata:
  name: east
  labels: {env: prod}
spec:
  authInfo:
    secretRef: {namespace: cluster-registry, name: east}
