//! The server's own record of what it was asked.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::server::{ADMIN, AuditLevel};

const WRITE_VERBS: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

pub(crate) fn policy(level: AuditLevel) -> Value {
    let (writes, reads) = match level {
        AuditLevel::Off => ("None", "None"),
        AuditLevel::Metadata => ("Metadata", "Metadata"),
        AuditLevel::Bodies => ("Request", "Metadata"),
    };
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver", ADMIN]},
            {"level": writes, "verbs": WRITE_VERBS},
            {"level": reads},
        ],
    })
}

/// One request. Fields that do not apply are empty.
#[derive(Debug, Clone)]
pub struct AuditEntry {
    /// Who sent it.
    pub user: String,
    /// `get`, `list`, `watch`, `create`, `update`, `patch` (an apply too) or `delete`.
    pub verb: String,
    /// The plural, such as `configmaps`.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The UID that a write gave as its precondition, or that a deletion reported.
    pub uid: String,
    /// The resource version that a write gave as its precondition.
    pub resource_version: String,
    /// The status code of the answer.
    pub code: u16,
    /// Whether it was a dry run.
    pub dry_run: bool,
    /// Whether it is a watch that has not ended.
    pub open: bool,
    /// The path and query.
    pub uri: String,
    /// When it arrived, in RFC 3339 with microseconds, which sorts as text.
    pub received: String,
}

impl AuditEntry {
    fn parse(event: &Value) -> Self {
        let first = |pointers: &[&str]| {
            pointers
                .iter()
                .find_map(|pointer| event.pointer(pointer)?.as_str())
                .unwrap_or_default()
                .to_owned()
        };
        let uri = first(&["/requestURI"]);
        Self {
            user: first(&["/user/username"]),
            verb: first(&["/verb"]),
            resource: first(&["/objectRef/resource"]),
            subresource: first(&["/objectRef/subresource"]),
            namespace: first(&["/objectRef/namespace"]),
            name: first(&["/objectRef/name"]),
            uid: first(&[
                "/requestObject/preconditions/uid",
                "/requestObject/metadata/uid",
                "/responseStatus/details/uid",
            ]),
            resource_version: first(&[
                "/requestObject/preconditions/resourceVersion",
                "/requestObject/metadata/resourceVersion",
            ]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0) as u16,
            dry_run: uri.contains("dryRun=") || event["requestObject"]["dryRun"][0].is_string(),
            open: event["stage"] == "ResponseStarted",
            received: first(&["/requestReceivedTimestamp"]),
            uri,
        }
    }

    /// Whether it asked for a change, granted or not. A dry run does not.
    pub fn is_write(&self) -> bool {
        WRITE_VERBS.contains(&self.verb.as_str()) && !self.dry_run
    }
}

pub(crate) struct AuditLog {
    path: PathBuf,
    read: Mutex<ReadSoFar>,
}

#[derive(Default)]
struct ReadSoFar {
    bytes: u64,
    entries: Vec<AuditEntry>,
    /// A watch is logged when it starts and when it ends, and counts once.
    open_by_audit_id: HashMap<String, usize>,
}

impl AuditLog {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, read: Mutex::default() }
    }

    /// A killed server logs no end to its watches, and may leave half a line.
    pub(crate) fn close_after_kill(&self) {
        let read = &mut *self.catch_up();
        for (_, index) in read.open_by_audit_id.drain() {
            read.entries[index].open = false;
        }
        let file = File::options().write(true).open(&self.path);
        file.and_then(|file| file.set_len(read.bytes)).expect("cannot trim the audit log");
    }

    fn catch_up(&self) -> MutexGuard<'_, ReadSoFar> {
        let mut read = self.read.lock();
        let mut file = BufReader::new(File::open(&self.path).expect("cannot open the audit log"));
        file.seek(SeekFrom::Start(read.bytes)).expect("cannot seek in the audit log");
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            read.bytes += line.len() as u64;
            read.record(&serde_json::from_slice(&line).expect("an audit event is not JSON"));
            line.clear();
        }
        read
    }
}

impl ReadSoFar {
    fn record(&mut self, event: &Value) {
        let id = event["auditID"].as_str().unwrap_or_default();
        if let Some(index) = self.open_by_audit_id.remove(id) {
            self.entries[index].open = false;
            return;
        }
        let entry = AuditEntry::parse(event);
        if entry.open {
            self.open_by_audit_id.insert(id.into(), self.entries.len());
        }
        self.entries.push(entry);
    }
}

type Filter = Arc<dyn Fn(&AuditEntry) -> bool + Send + Sync>;

/// A query on the audit log, which is read afresh by [`Self::entries`] and [`Self::count`].
///
/// The server logs a request just after answering it, so wait for an entry that you expect.
#[derive(Clone)]
pub struct Audit {
    log: Arc<AuditLog>,
    skipped: usize,
    filters: Vec<Filter>,
}

impl Audit {
    pub(crate) fn new(log: Arc<AuditLog>) -> Self {
        Self { log, skipped: 0, filters: Vec::new() }
    }

    /// Only requests that arrive after this call. An earlier one may be logged later.
    pub fn since_now(&self) -> Self {
        let skipped = self.log.catch_up().entries.len();
        let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
        Self { skipped, ..self.filter(move |entry| entry.received >= now) }
    }

    /// Only the entries that `keep` accepts.
    pub fn filter(&self, keep: impl Fn(&AuditEntry) -> bool + Send + Sync + 'static) -> Self {
        let mut narrowed = self.clone();
        narrowed.filters.push(Arc::new(keep));
        narrowed
    }

    fn having(&self, field: fn(&AuditEntry) -> &str, value: &str) -> Self {
        let value = value.to_owned();
        self.filter(move |entry| field(entry) == value)
    }

    /// Only this user's.
    pub fn user(&self, name: &str) -> Self {
        self.having(|entry| &entry.user, name)
    }

    /// Only with this verb.
    pub fn verb(&self, verb: &str) -> Self {
        self.having(|entry| &entry.verb, verb)
    }

    /// Only on this resource, by its plural.
    pub fn resource(&self, plural: &str) -> Self {
        self.having(|entry| &entry.resource, plural)
    }

    /// Only in this namespace.
    pub fn namespace(&self, namespace: &str) -> Self {
        self.having(|entry| &entry.namespace, namespace)
    }

    /// Only on objects of this name.
    pub fn name(&self, name: &str) -> Self {
        self.having(|entry| &entry.name, name)
    }

    /// Leaves out objects of this name, such as a barrier's marker.
    pub fn except(&self, name: &str) -> Self {
        let name = name.to_owned();
        self.filter(move |entry| entry.name != name)
    }

    /// Only with this [`AuditEntry::uid`].
    pub fn uid(&self, uid: &str) -> Self {
        self.having(|entry| &entry.uid, uid)
    }

    /// Only with this status code.
    pub fn code(&self, code: u16) -> Self {
        self.filter(move |entry| entry.code == code)
    }

    /// Only those answered with 2xx.
    pub fn succeeded(&self) -> Self {
        self.filter(|entry| (200..300).contains(&entry.code))
    }

    /// Only attempts to change something, without dry runs.
    pub fn writes(&self) -> Self {
        self.filter(AuditEntry::is_write)
    }

    /// Only dry runs.
    pub fn dry_runs(&self) -> Self {
        self.filter(|entry| entry.dry_run)
    }

    /// Only watches that are open now.
    pub fn open_watches(&self) -> Self {
        self.filter(|entry| entry.open)
    }

    /// The matching requests, in the order logged.
    pub fn entries(&self) -> Vec<AuditEntry> {
        let read = self.log.catch_up();
        let matches = |entry: &&AuditEntry| self.filters.iter().all(|keep| keep(entry));
        read.entries.iter().skip(self.skipped).filter(matches).cloned().collect()
    }

    /// How many requests match.
    pub fn count(&self) -> usize {
        self.entries().len()
    }

    /// Asserts that no request matches, and shows those that do.
    #[track_caller]
    pub fn assert_none(&self) {
        let show = |entry: &AuditEntry| {
            format!("{} {} {} ({})", entry.received, entry.verb, entry.uri, entry.code)
        };
        let found: Vec<String> = self.entries().iter().map(show).collect();
        assert!(
            found.is_empty(),
            "expected no such request, found {}:\n{:.4000}",
            found.len(),
            found.join("\n")
        );
    }
}
