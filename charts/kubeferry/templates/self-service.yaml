{{- include "kubeferry.fillNulls" . -}}
{{- /*
Helm cannot plan an object whose CRD is absent. So a first install makes the rule as a hook, with the
annotations by which the next upgrade adopts it. If that upgrade turns self-service off, it can only
suspend the rule, and the one after deletes it.
*/}}
{{- $values := .Values.selfService }}
{{- $name := printf "%s-self-service" (include "kubeferry.fullname" .) }}
{{- $apiVersion := "clusterregistry.k8s.cisco.com/v1alpha1" }}
{{- $isLeftOver := false }}
{{- if and (not $values.enabled) .Release.IsUpgrade (.Capabilities.APIVersions.Has (print $apiVersion "/ResourceSyncRule")) }}
{{- $stored := lookup $apiVersion "ResourceSyncRule" "" $name }}
{{- $isLeftOver = and (dig "metadata" "annotations" "helm.sh/hook" "" $stored) (not (dig "spec" "suspend" false $stored)) }}
{{- end }}
{{- if or $values.enabled $isLeftOver }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "resourcesyncrules.clusterregistry.k8s.cisco.com" }}
{{- if and $crd (not (contains "selfService" (toJson $crd.spec))) }}
{{- fail "the installed CRDs have no selfService: run this without selfService.enabled, and again with it once the daemon has upgraded them" }}
{{- end }}
apiVersion: {{ $apiVersion }}
kind: ResourceSyncRule
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "kubeferry.labels" . | nindent 4 }}
  {{- if and (not $crd) (lookup "v1" "Namespace" "" "kube-system") }}
  annotations:
    helm.sh/hook: post-install
    meta.helm.sh/release-name: {{ quote .Release.Name }}
    meta.helm.sh/release-namespace: {{ quote .Release.Namespace }}
  {{- end }}
spec:
  {{- if $isLeftOver }}
  suspend: true
  {{- end }}
  kinds: [{version: v1, kind: Secret}, {version: v1, kind: ConfigMap}]
  from:
    local: true
    {{- if $values.fromSpokes }}
    clusterSelector: {}
    {{- end }}
  to:
    local: true
    {{- if $values.toSpokes }}
    clusterSelector: {}
    {{- end }}
    {{- with .Values.rbac.namespaces }}
    namespaces: {{ toJson . }}
    {{- end }}
    selfService:
      maxCopies: {{ int64 $values.maxCopies }}
      {{- with $values.teamLabel }}
      teamLabel: {{ quote . }}
      {{- end }}
  rules:
    - {{ with .Values.rbac.namespaces }}match: [{namespaces: {{ toJson . }}}]{{ else }}{}{{ end }}
{{- end }}
