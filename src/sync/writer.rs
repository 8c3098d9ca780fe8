//! Every request that changes a copy. Each carries a precondition, so none can hit an object
//! other than the one that was planned for.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::claim::Claim;
use super::health::reason_of;
use super::ledger::{Case, Ledger, Notes};
use super::pacing::Fight;
use crate::cluster::{ApiError, ErrorKind, Resource, WriteOptions};
use crate::metrics;
use crate::object::{Key, Kind, Object, Slot};
use crate::plan::desired::{Desired, strip_to_content};
use crate::plan::digest::Digest;
use crate::plan::fields::{self, Path};
use crate::plan::managed::{self, Managers};
use crate::plan::mask::Mask;
use crate::plan::observed::{Drift, Observed, our_content};
use crate::plan::ownership::Title;
use crate::plan::refusal;
use crate::plan::rule::remove_allocated;
use crate::plan::trouble::Trouble;

/// No object has this version, so an apply that carries it can only create.
const CREATE_ONLY: &str = "1";
/// How long a namespace that refused one copy is taken to refuse the others.
const NAMESPACE_MEMORY: Duration = Duration::from_secs(2);
const DRY_RUN: WriteOptions = WriteOptions { dry_run: true, status: false, unthrottled: false };

/// Why a copy was not brought in step.
pub enum Halt {
    /// The object is not as the ledger has it: read it and plan again.
    Stale,
    Frozen,
    Throttled(Duration),
    /// Another writer keeps undoing ours, so the next repair waits until then.
    Contested(Arc<Trouble>, Instant),
    /// A namespace or a CRD is missing.
    Awaiting(Arc<Trouble>),
    Permanent(Trouble),
    Retryable(Box<ApiError>, Trouble),
}

/// What a rehearsal would have left in the slot.
pub struct Rehearsed {
    pub after: Value,
    pub recreates: bool,
}

pub async fn read(ledger: &Ledger, slot: &Slot, case: &Case) -> Result<(), ApiError> {
    if let Some(resource) = &case.resource {
        ledger.learn(slot, ledger.link.get(resource, &slot.key).await?.as_ref(), case.asked_at);
    }
    Ok(())
}

pub async fn delete(ledger: &Ledger, slot: &Slot, case: &Case) -> Result<(), ApiError> {
    let Some((resource, Observed { uid, resource_version, .. })) =
        case.resource.as_ref().zip(case.observed.as_ref())
    else {
        return Err(ApiError::new(ErrorKind::Conflict, "the copy is no longer in view"));
    };
    match ledger
        .link
        .delete(resource, &slot.key, uid, resource_version, WriteOptions::default())
        .await
    {
        Err(error) if error.kind == ErrorKind::Conflict => {
            read(ledger, slot, case).await.and(Err(error))
        }
        Err(error) if error.kind != ErrorKind::NotFound => Err(error),
        _ => {
            ledger.learn(slot, None, case.asked_at);
            Ok(())
        }
    }
}

/// Brings one slot in step with the claim that won it.
pub struct Writer<'a> {
    ledger: &'a Ledger,
    slot: &'a Slot,
    claim: &'a Claim,
    case: &'a Case,
    /// The copy was right for this claim before, so someone else has changed it.
    repairs: bool,
    /// Every write is a dry run.
    rehearses: bool,
    /// The object as our last request left it.
    current: Option<Observed>,
    has_permit: bool,
    notes: Notes,
    rehearsed: Option<Rehearsed>,
}

impl<'a> Writer<'a> {
    pub fn new(
        ledger: &'a Ledger,
        slot: &'a Slot,
        claim: &'a Claim,
        case: &'a Case,
        repairs: bool,
        rehearses: bool,
    ) -> Self {
        let (current, notes) = (case.observed.clone(), case.notes.clone());
        Self {
            ledger,
            slot,
            claim,
            case,
            repairs,
            rehearses,
            current,
            has_permit: false,
            notes,
            rehearsed: None,
        }
    }

    pub fn finish(self) -> (Notes, Option<Rehearsed>) {
        (self.notes, self.rehearsed)
    }

    pub async fn write(&mut self, title: Title, hub_id: &str) -> Result<(), Halt> {
        let resource =
            match self.case.resource.clone().filter(|resource| resource.kind == self.claim.kind) {
                Some(resource) => resource,
                None => self
                    .ledger
                    .link
                    .resource(&self.claim.kind)
                    .await
                    .map_err(|error| self.halt(error, &Value::Null))?,
            };
        if resource.namespaced == self.slot.key.namespace.is_empty() {
            return Err(Halt::Permanent(wrong_scope(&resource)));
        }
        let copy = self.case.observed.as_ref().and_then(Observed::copy);
        let adopted = title == Title::Adoption || copy.is_some_and(|copy| copy.adopted);
        let desired = self.claim.desired(self.slot, hub_id, adopted, resource.has_status);
        let mut desired = desired
            .map_err(|error| Halt::Permanent(Trouble::of_field("MutationFailed", &error)))?;
        if desired.frozen {
            return Err(Halt::Frozen);
        }
        let is_right =
            match copy.map_or(Drift::Outdated, |copy| copy.drift(&desired, &self.notes.accepted)) {
                Drift::None => true,
                Drift::Outdated => false,
                Drift::Unexplained => {
                    Box::pin(self.is_as_the_server_makes_it(&resource, &mut desired.body)).await?
                }
            };
        if !is_right {
            self.take_permit(&resource, &desired.body).await?;
            match title {
                Title::Vacant => self.create(&resource, &mut desired).await?,
                _ => Box::pin(self.update(&resource, &mut desired, title, adopted)).await?,
            }
        }
        self.notes.author = Some(self.claim.passage.controller);
        match &desired.status {
            // A copy that was only rehearsed has no status to try.
            Some(status) if self.current.is_some() => {
                Box::pin(self.write_status(&resource, &desired, status)).await
            }
            _ => Ok(()),
        }
    }

    async fn is_as_the_server_makes_it(
        &mut self,
        resource: &Resource,
        body: &mut Value,
    ) -> Result<bool, Halt> {
        let actual = |observed: &Observed| observed.copy().map(|copy| copy.actual);
        let made = match self.apply(resource, body, DRY_RUN).await {
            Ok(object) => actual(&Observed::of(&object)),
            Err(error) if error.kind == ErrorKind::Invalid => return Ok(false),
            Err(error) => return Err(self.halt(error, body)),
        };
        self.notes.accepted.actual = made;
        Ok(made == self.current.as_ref().and_then(actual))
    }

    /// Passes the copy's rate limit and, for a repair, the backoff of a fight.
    async fn take_permit(&mut self, resource: &Resource, wanted: &Value) -> Result<(), Halt> {
        if self.has_permit || self.rehearses {
            return Ok(());
        }
        if let Some(fight) = self
            .notes
            .fight
            .as_ref()
            .filter(|fight| self.repairs && Instant::now() < fight.next_repair())
        {
            let (rival, until) = (fight.rival.clone(), fight.next_repair());
            let rival = match rival {
                Some(rival) => rival,
                None => Arc::new(Box::pin(self.find_rival(resource, wanted)).await?),
            };
            self.notes.fight.iter_mut().for_each(|fight| fight.rival = Some(rival.clone()));
            return Err(Halt::Contested(rival, until));
        }
        self.ledger.throttle.permit(self.slot).map_err(Halt::Throttled)?;
        self.has_permit = true;
        Ok(())
    }

    async fn find_rival(&self, resource: &Resource, wanted: &Value) -> Result<Trouble, Halt> {
        let live = self
            .ledger
            .link
            .get(resource, &self.slot.key)
            .await
            .map_err(|error| self.halt(error, wanted))?;
        let mut wanted = wanted.clone();
        strip_to_content(&mut wanted);
        let (cause, remedy) = match live
            .as_ref()
            .and_then(|live| managed::rival(live.value().ok()?, &wanted))
        {
            Some((path, manager)) => (
                format!("the field manager {manager:?} keeps undoing {}", fields::pointer(&path)),
                "stop that writer, or leave the field to it with spec.policy.ignoreFields",
            ),
            None => (
                "something in the target keeps deleting or changing the copy".into(),
                "find it in the audit log",
            ),
        };
        Ok(Trouble::new("Contested", cause + "; repairs are slowed down", remedy))
    }

    async fn create(&mut self, resource: &Resource, desired: &mut Desired) -> Result<(), Halt> {
        let namespace = &self.slot.key.namespace;
        let refused = self.ledger.absent_namespaces.lock().get(namespace).cloned();
        let may_make_namespace = self.claim.passage.rule.policy.create_namespace;
        let mut result = match refused.filter(|_| !may_make_namespace) {
            Some((when, trouble)) if when.elapsed() < NAMESPACE_MEMORY => {
                return Err(Halt::Awaiting(trouble));
            }
            // Waiting for a namespace is no reason to fill the audit log with failed writes.
            Some(_) => {
                Box::pin(self.apply(resource, &mut desired.body, DRY_RUN)).await.map(|_| None)
            }
            None => Ok(None),
        };
        if result.is_ok() {
            result = self.apply(resource, &mut desired.body, self.options()).await.map(Some);
        }
        if may_make_namespace
            && result.as_ref().is_err_and(|error| error.kind == ErrorKind::NamespaceMissing)
        {
            Box::pin(self.create_namespace())
                .await
                .map_err(|error| self.halt(error, &Value::Null))?;
            if self.rehearses {
                self.rehearsed = Some(Rehearsed { after: desired.body.clone(), recreates: false });
                return Ok(());
            }
            result =
                Box::pin(self.apply(resource, &mut desired.body, self.options())).await.map(Some);
        }
        if let Some(object) = result.map_err(|error| self.halt(error, &desired.body))? {
            self.ledger.absent_namespaces.lock().remove(namespace);
            self.wrote(&object, "create");
        }
        Ok(())
    }

    async fn create_namespace(&self) -> Result<(), ApiError> {
        let (link, name) = (&self.ledger.link, &*self.slot.key.namespace);
        let resource = link.resource(&Kind::new("", "v1", "Namespace")).await?;
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        match link.create(&resource, &Key::new("", name), &body, self.options()).await {
            Err(error) if error.kind != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    async fn update(
        &mut self,
        resource: &Resource,
        desired: &mut Desired,
        title: Title,
        adopted: bool,
    ) -> Result<(), Halt> {
        let kept = adopted || title != Title::Marked;
        if self.case.observed.as_ref().and_then(Observed::copy).is_some_and(|copy| copy.headless)
            && refusal::needs_cluster_ip(&desired.body, &self.claim.passage.rule.policy)
        {
            let cause = "spec.clusterIP is immutable: a headless Service cannot get an address";
            let error = ApiError::new(ErrorKind::Invalid, cause);
            return self.recreate(resource, desired, &error, kept).await;
        }
        let leaving = self.hand_over(resource, desired, title).await?;
        let mut result = self.apply(resource, &mut desired.body, self.options()).await;
        let causes = result.as_ref().err().into_iter().flat_map(|error| &error.causes);
        let lists: Vec<Path> = causes
            .filter_map(|cause| refusal::list_with_duplicate(&cause.reason, &cause.field))
            .collect();
        // Editing the key of a list item, such as a port's number, makes it another's item beside ours.
        if !lists.is_empty()
            && self
                .case
                .observed
                .as_ref()
                .and_then(Observed::copy)
                .is_some_and(|c| c.actual != c.sent)
        {
            let live = self.read_unchanged(resource).await?;
            let mut managers = Managers::of(&live);
            lists.iter().for_each(|list| managers.take(list));
            if self.rehearses && managers.changed().is_some() {
                let mut after = live.clone();
                json_patch::merge(&mut after, &desired.body);
                self.rehearsed = Some(Rehearsed { after, recreates: false });
                return Ok(());
            }
            self.set_managers(resource, managers.changed()).await?;
            result = self.apply(resource, &mut desired.body, self.options()).await;
        }
        let object = match result {
            Err(error)
                if error
                    .causes
                    .iter()
                    .any(|cause| refusal::is_immutable(&cause.field, &cause.message)) =>
            {
                return self.recreate(resource, desired, &error, kept).await;
            }
            result => result.map_err(|error| self.halt(error, &desired.body))?,
        };
        self.wrote(&object, "update");
        if let Some(rehearsed) = &mut self.rehearsed {
            leaving.iter().for_each(|path| drop(fields::remove(&mut rehearsed.after, path)));
        }
        if let (Title::Adoption, Ok(live)) = (title, object.value()) {
            let mut managers = Managers::of(live);
            managers.end_sharing();
            self.set_managers(resource, managers.changed()).await?;
        }
        Ok(())
    }

    /// An apply removes exactly the fields that we own and no longer send. Where that is not what
    /// should go, this edits managedFields first. It gives the fields that it dooms.
    async fn hand_over(
        &mut self,
        resource: &Resource,
        desired: &Desired,
        title: Title,
    ) -> Result<Vec<Path>, Halt> {
        let policy = &self.claim.passage.rule.policy;
        let may_ignore_more =
            policy.ignores_fields() && self.notes.author != Some(self.claim.passage.controller);
        let reshaped = self
            .case
            .observed
            .as_ref()
            .and_then(Observed::copy)
            .filter(|copy| copy.shape != desired.shape);
        let edited = reshaped.filter(|copy| !copy.is_intact(&self.notes.accepted));
        if title != Title::Predecessors && edited.is_none() && !may_ignore_more {
            return Ok(Vec::new());
        }
        let live = self.read_unchanged(resource).await?;
        let mut managers = Managers::of(&live);
        let mut synced = live.clone();
        if title == Title::Predecessors {
            managers.take_from_predecessor();
            // It copied these too, and removing one, such as a claim's volume, may be forbidden.
            remove_allocated(&mut synced, &self.slot.kind);
        }
        policy.remove_ignored(&mut synced);
        let is_dropped = |path: &Path| {
            fields::get(&desired.body, path).is_none() && fields::get(&synced, path).is_some()
        };
        if let Some(copy) = edited {
            let fields = managed::edited_fields(&live, &our_content(&live), copy.shape);
            fields.iter().filter(|path| is_dropped(path)).for_each(|path| managers.take(path));
        }
        managers.keep_only(&synced);
        self.set_managers(resource, managers.changed()).await?;
        Ok(managers.our_fields().into_iter().filter(is_dropped).collect())
    }

    async fn recreate(
        &mut self,
        resource: &Resource,
        desired: &mut Desired,
        refusal: &ApiError,
        kept: bool,
    ) -> Result<(), Halt> {
        if kept || !self.claim.passage.rule.policy.may_recreate(&self.slot.kind) {
            let remedy = "delete the copy so that it is made again, or set spec.policy.onImmutableChange to Recreate, \
                          which never replaces an adopted object, Namespace, CRD, PersistentVolume or claim";
            return Err(Halt::Permanent(Trouble::new(
                "Immutable",
                self.masked(refusal, &desired.body),
                remedy,
            )));
        }
        fields::remove(&mut desired.body, &["metadata", "uid"]);
        fields::remove(&mut desired.body, &["metadata", "resourceVersion"]);
        // The server validates before it looks for the name, so "already exists" means valid.
        match self.ledger.link.create(resource, &self.slot.key, &desired.body, DRY_RUN).await {
            Err(error) if error.kind != ErrorKind::AlreadyExists => {
                return Err(self.halt(error, &desired.body));
            }
            _ => {}
        }
        let Some(Observed { uid, resource_version, .. }) = self.current.take() else {
            return Err(Halt::Stale);
        };
        let deleted = self
            .ledger
            .link
            .delete(resource, &self.slot.key, &uid, &resource_version, self.options())
            .await;
        deleted.map_err(|error| self.halt(error, &Value::Null))?;
        if self.rehearses {
            self.rehearsed = Some(Rehearsed { after: desired.body.clone(), recreates: true });
            return Ok(());
        }
        metrics::write(&self.claim.passage.rule.name, "delete");
        self.create(resource, desired).await
    }

    async fn write_status(
        &mut self,
        resource: &Resource,
        desired: &Desired,
        status: &Value,
    ) -> Result<(), Halt> {
        let Some(copy) = self.current.as_ref().and_then(Observed::copy) else { return Ok(()) };
        let (drift, actual, sent) =
            (copy.status_drift(status, &self.notes.accepted), copy.status, Digest::of(status));
        let made = |object: &Object| Observed::of(object).copy().and_then(|copy| copy.status);
        let mut body = desired.status_body(status);
        // Right after a write of ours there is nothing to explain.
        if drift == Drift::Unexplained && (!self.has_permit || actual.is_some()) {
            let object =
                self.apply(resource, &mut body, WriteOptions { status: true, ..DRY_RUN }).await;
            self.notes.accepted.status =
                Some((sent, made(&object.map_err(|error| self.halt(error, &body))?)));
        }
        if drift == Drift::None || self.notes.accepted.status == Some((sent, actual)) {
            return Ok(());
        }
        self.take_permit(resource, &body).await?;
        let object =
            self.apply(resource, &mut body, WriteOptions { status: true, ..self.options() }).await;
        let object = object.map_err(|error| self.halt(error, &body))?;
        self.notes.accepted.status = Some((sent, made(&object)));
        match &mut self.rehearsed {
            Some(rehearsed) => {
                rehearsed.after["status"] =
                    object.value().map_or(Value::Null, |made| made["status"].clone())
            }
            None => self.wrote(&object, "status"),
        }
        Ok(())
    }

    fn options(&self) -> WriteOptions {
        WriteOptions { dry_run: self.rehearses, ..WriteOptions::default() }
    }

    /// With a uid alone a write would hit a copy that was just frozen, and with a version alone it
    /// would revive a deleted one.
    fn add_preconditions(&self, body: &mut Value) {
        let metadata = &mut body["metadata"];
        metadata["resourceVersion"] =
            self.current.as_ref().map_or(CREATE_ONLY, |known| &known.resource_version).into();
        if let Some(known) = &self.current {
            metadata["uid"] = (*known.uid).into();
        }
    }

    async fn apply(
        &self,
        resource: &Resource,
        body: &mut Value,
        options: WriteOptions,
    ) -> Result<Object, ApiError> {
        self.add_preconditions(body);
        self.ledger.link.apply(resource, &self.slot.key, body, options).await
    }

    async fn read_unchanged(&self, resource: &Resource) -> Result<Value, Halt> {
        let live = self
            .ledger
            .link
            .get(resource, &self.slot.key)
            .await
            .map_err(|error| self.halt(error, &Value::Null))?;
        let known = self.current.as_ref().map(|known| &*known.resource_version);
        let live = live.filter(|live| known == Some(&live.resource_version)).ok_or(Halt::Stale)?;
        let unreadable = |error: crate::object::ObjectError| {
            Trouble::new("Invalid", error.to_string(), "delete the copy")
        };
        live.value().cloned().map_err(|error| Halt::Permanent(unreadable(error)))
    }

    async fn set_managers(
        &mut self,
        resource: &Resource,
        managers: Option<Value>,
    ) -> Result<(), Halt> {
        let Some(managers) = managers.filter(|_| !self.rehearses) else { return Ok(()) };
        let mut patch = json!({"metadata": {"managedFields": managers}});
        self.add_preconditions(&mut patch);
        let object =
            self.ledger.link.merge_patch(resource, &self.slot.key, &patch, self.options()).await;
        let object = object.map_err(|error| self.halt(error, &Value::Null))?;
        self.current = self.ledger.learn(self.slot, Some(&object), self.case.asked_at);
        Ok(())
    }

    fn wrote(&mut self, object: &Object, action: &'static str) {
        if self.rehearses {
            self.rehearsed = Some(Rehearsed {
                after: object.value().cloned().unwrap_or_default(),
                recreates: false,
            });
            return;
        }
        self.current = self.ledger.learn(self.slot, Some(object), self.case.asked_at);
        self.notes.accepted.actual =
            self.current.as_ref().and_then(Observed::copy).map(|copy| copy.actual);
        let passage = &self.claim.passage;
        if std::mem::take(&mut self.repairs) {
            self.notes.fight =
                Some(Box::new(Fight::after_repair(self.notes.fight.as_deref(), Instant::now())));
        } else if !self.case.claims.iter().any(|(_, was_in_sync)| *was_in_sync) {
            metrics::sync_latency(self.claim.since.elapsed());
        }
        metrics::write(&passage.rule.name, action);
        passage.signals.wrote.store(true, Ordering::Relaxed);
        tracing::debug!(rule = &*passage.rule.name, cluster = &*passage.to.name, object = %self.slot, action, "wrote a copy");
    }

    /// The server's message without the values of the source or of what was sent.
    fn masked(&self, error: &ApiError, sent: &Value) -> String {
        let source = &self.claim.source;
        let source =
            source.slot.kind.is_secret().then(|| serde_json::from_str(&source.json).ok()).flatten();
        Mask::of(&[sent, &source.unwrap_or(Value::Null)]).text(&error.to_string())
    }

    fn halt(&self, error: ApiError, sent: &Value) -> Halt {
        let is_another_object = error.causes.iter().any(|cause| cause.field == "metadata.uid");
        if is_another_object
            || matches!(
                error.kind,
                ErrorKind::Conflict | ErrorKind::AlreadyExists | ErrorKind::NotFound
            )
        {
            return Halt::Stale;
        }
        let trouble = Trouble::new(reason_of(&error), self.masked(&error, sent), error.remedy());
        let namespace = &self.slot.key.namespace;
        let awaited = match error.kind {
            ErrorKind::Invalid => return Halt::Permanent(trouble),
            ErrorKind::KindMissing => return Halt::Awaiting(Arc::new(trouble)),
            ErrorKind::NamespaceMissing => Trouble::new(
                trouble.reason,
                format!("the namespace {namespace} does not exist"),
                "create the namespace, or set spec.policy.createNamespace to true",
            ),
            ErrorKind::NamespaceTerminating => Trouble::new(
                trouble.reason,
                format!("the namespace {namespace} is being deleted"),
                "make the namespace again once it is gone, or take it out of the rule",
            ),
            _ => return Halt::Retryable(Box::new(error), trouble),
        };
        let awaited = Arc::new(awaited);
        self.ledger
            .absent_namespaces
            .lock()
            .insert(namespace.clone(), (Instant::now(), awaited.clone()));
        Halt::Awaiting(awaited)
    }
}

fn wrong_scope(resource: &Resource) -> Trouble {
    let (cause, remedy) = match resource.namespaced {
        true => {
            ("is namespaced, but the copy has no namespace", "give it one with spec.to.namespaces")
        }
        false => (
            "is cluster-scoped, but the copy has a namespace",
            "remove /metadata/namespace with an override",
        ),
    };
    Trouble::new("WrongScope", format!("{} {cause}", resource.kind), remedy)
}
