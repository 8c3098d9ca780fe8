//! Fields that belong to the source's cluster, and leave a copy unless a mutation set them.
//!
//! Mutations must still find these fields, and one that sets a field to the value that it had has
//! set it. So they also run on a shadow of the object in which the fields are masked, and what is
//! still masked afterwards is dropped from the copy.

use serde_json::Value;

use crate::object::GroupKind;

const MASK: &str = "\0allocated";

/// A field, by the path of what holds it (`*` is every item of a list) and its key.
struct Field(&'static [&'static str], &'static str, When);

#[derive(Clone, Copy)]
enum When {
    Always,
    NotHeadless,
    SelectorIsGenerated,
    RulesAreAggregated,
    /// Only the list's items that name a Secret which the cluster made for this ServiceAccount.
    SecretIsGenerated,
}

use When::{Always, NotHeadless, RulesAreAggregated, SecretIsGenerated, SelectorIsGenerated};

const LABELS: &[&str] = &["metadata", "labels"];
const ANNOTATIONS: &[&str] = &["metadata", "annotations"];
const SPEC: &[&str] = &["spec"];
const POD_LABELS: &[&str] = &["spec", "template", "metadata", "labels"];

/// The marks by which a GitOps tool in the target would prune the copy.
const OF_EVERY_KIND: &[Field] = &[
    Field(ANNOTATIONS, "argocd.argoproj.io/tracking-id", Always),
    Field(ANNOTATIONS, "argocd.argoproj.io/instance", Always),
    Field(LABELS, "argocd.argoproj.io/tracking-id", Always),
    Field(LABELS, "argocd.argoproj.io/instance", Always),
    Field(LABELS, "kustomize.toolkit.fluxcd.io/name", Always),
    Field(LABELS, "kustomize.toolkit.fluxcd.io/namespace", Always),
    Field(LABELS, "helm.toolkit.fluxcd.io/name", Always),
    Field(LABELS, "helm.toolkit.fluxcd.io/namespace", Always),
];

fn table(kind: &GroupKind) -> &'static [Field] {
    match (kind.group(), kind.name()) {
        ("", "Service") => &[
            Field(SPEC, "clusterIP", NotHeadless),
            Field(SPEC, "clusterIPs", NotHeadless),
            Field(SPEC, "healthCheckNodePort", Always),
            Field(&["spec", "ports", "*"], "nodePort", Always),
        ],
        ("", "Pod") => {
            &[Field(SPEC, "nodeName", Always), Field(SPEC, "ephemeralContainers", Always)]
        }
        ("", "PersistentVolumeClaim") => &[
            Field(SPEC, "volumeName", Always),
            Field(ANNOTATIONS, "pv.kubernetes.io/bind-completed", Always),
            Field(ANNOTATIONS, "pv.kubernetes.io/bound-by-controller", Always),
            Field(ANNOTATIONS, "pv.kubernetes.io/migrated-to", Always),
            Field(ANNOTATIONS, "volume.beta.kubernetes.io/storage-provisioner", Always),
            Field(ANNOTATIONS, "volume.kubernetes.io/selected-node", Always),
            Field(ANNOTATIONS, "volume.kubernetes.io/storage-provisioner", Always),
            Field(ANNOTATIONS, "volume.kubernetes.io/storage-resizer", Always),
        ],
        ("", "PersistentVolume") => &[
            Field(&["spec", "claimRef"], "uid", Always),
            Field(&["spec", "claimRef"], "resourceVersion", Always),
            Field(ANNOTATIONS, "pv.kubernetes.io/bound-by-controller", Always),
        ],
        ("", "ServiceAccount") => &[
            Field(&[], "secrets", SecretIsGenerated),
            Field(&[], "imagePullSecrets", SecretIsGenerated),
        ],
        ("", "Secret") => &[Field(ANNOTATIONS, "kubernetes.io/service-account.uid", Always)],
        ("", "Namespace") => &[
            Field(SPEC, "finalizers", Always),
            Field(LABELS, "kubernetes.io/metadata.name", Always),
            Field(ANNOTATIONS, "openshift.io/sa.scc.mcs", Always),
            Field(ANNOTATIONS, "openshift.io/sa.scc.supplemental-groups", Always),
            Field(ANNOTATIONS, "openshift.io/sa.scc.uid-range", Always),
        ],
        ("apps", "Deployment") => {
            &[Field(ANNOTATIONS, "deployment.kubernetes.io/revision", Always)]
        }
        ("apps", "DaemonSet") => {
            &[Field(ANNOTATIONS, "deprecated.daemonset.template.generation", Always)]
        }
        ("batch", "Job") => &[
            Field(SPEC, "selector", SelectorIsGenerated),
            Field(LABELS, "controller-uid", SelectorIsGenerated),
            Field(LABELS, "job-name", SelectorIsGenerated),
            Field(LABELS, "batch.kubernetes.io/controller-uid", SelectorIsGenerated),
            Field(LABELS, "batch.kubernetes.io/job-name", SelectorIsGenerated),
            Field(POD_LABELS, "controller-uid", SelectorIsGenerated),
            Field(POD_LABELS, "job-name", SelectorIsGenerated),
            Field(POD_LABELS, "batch.kubernetes.io/controller-uid", SelectorIsGenerated),
            Field(POD_LABELS, "batch.kubernetes.io/job-name", SelectorIsGenerated),
            Field(ANNOTATIONS, "batch.kubernetes.io/job-tracking", Always),
        ],
        ("rbac.authorization.k8s.io", "ClusterRole") => &[Field(&[], "rules", RulesAreAggregated)],
        _ => &[],
    }
}

/// Removes the values that a cluster allocates in an object of this kind.
pub fn remove_allocated(object: &mut Value, kind: &GroupKind) {
    let allocated = Allocated::among(object, table(kind).iter());
    if let Some(mut shadow) = allocated.shadow(object) {
        allocated.remove(object, &mut shadow);
    }
}

/// The allocated fields that one source has.
pub(super) struct Allocated {
    fields: Vec<&'static Field>,
    source_name: String,
}

impl Allocated {
    pub fn of(source: &mut Value, kind: &GroupKind) -> Self {
        Self::among(source, table(kind).iter().chain(OF_EVERY_KIND))
    }

    fn among(source: &mut Value, candidates: impl Iterator<Item = &'static Field>) -> Self {
        let source_name = source["metadata"]["name"].as_str().unwrap_or_default().into();
        let mut fields = Vec::new();
        for field @ Field(holder, key, when) in candidates {
            if when.holds(source) && holders(source, holder).iter().any(|it| it.get(key).is_some())
            {
                fields.push(field);
            }
        }
        Self { fields, source_name }
    }

    /// The source with these fields masked. None if it has none.
    pub fn shadow(&self, source: &Value) -> Option<Value> {
        let mut shadow = (!self.fields.is_empty()).then(|| source.clone())?;
        for Field(holder, key, when) in &self.fields {
            let values = holders(&mut shadow, holder).into_iter().filter_map(|it| it.get_mut(key));
            // Generated Secrets are known by their names.
            values.filter(|_| !matches!(when, SecretIsGenerated)).for_each(mask);
        }
        Some(shadow)
    }

    /// Removes from the copy what is still masked in the shadow.
    pub fn remove(&self, copy: &mut Value, shadow: &mut Value) {
        for Field(holder, key, when) in &self.fields {
            if !when.holds(copy) {
                continue;
            }
            for (copy, shadow) in holders(copy, holder).into_iter().zip(holders(shadow, holder)) {
                let Value::Object(copy) = copy else { continue };
                let goes = match (when, copy.get_mut(*key)) {
                    (SecretIsGenerated, Some(Value::Array(secrets))) if !secrets.is_empty() => {
                        secrets.retain(|secret| !self.is_generated(secret));
                        secrets.is_empty()
                    }
                    (SecretIsGenerated, _) => false,
                    _ => shadow.get(key).is_some_and(is_masked),
                };
                if goes {
                    copy.remove(*key);
                }
            }
        }
    }

    fn is_generated(&self, secret: &Value) -> bool {
        let rest = secret["name"].as_str().and_then(|name| name.strip_prefix(&self.source_name));
        let random =
            rest.and_then(|it| it.strip_prefix("-token-").or(it.strip_prefix("-dockercfg-")));
        random.is_some_and(|random| random.len() == 5)
    }
}

impl When {
    fn holds(self, object: &Value) -> bool {
        match self {
            Always | SecretIsGenerated => true,
            NotHeadless => {
                let spec = &object["spec"];
                spec["clusterIP"] != "None"
                    || spec["clusterIPs"][0].as_str().is_some_and(|ip| ip != "None")
            }
            SelectorIsGenerated => object["spec"]["manualSelector"] != true,
            RulesAreAggregated => object["aggregationRule"].is_object(),
        }
    }
}

fn holders<'a>(object: &'a mut Value, path: &[&str]) -> Vec<&'a mut Value> {
    match (path, object) {
        ([], object) => vec![object],
        (["*", rest @ ..], Value::Array(list)) => {
            list.iter_mut().flat_map(|item| holders(item, rest)).collect()
        }
        ([key, rest @ ..], object) => {
            object.get_mut(key).map_or(Vec::new(), |it| holders(it, rest))
        }
    }
}

/// Keeps maps and lists, so that paths into them still work.
fn mask(value: &mut Value) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(mask),
        Value::Object(map) => map.values_mut().for_each(mask),
        other => *other = MASK.into(),
    }
}

fn is_masked(value: &Value) -> bool {
    match value {
        Value::Array(list) => list.iter().all(is_masked),
        Value::Object(map) => map.values().all(is_masked),
        other => other == MASK,
    }
}
