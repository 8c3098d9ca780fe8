//! Why something is not synced.

use std::fmt;

use super::rule::FieldError;
use crate::api::Problem;
use crate::names;

/// Twenty problems must fit in a status of 64 KiB beside the footprint.
const MAX_TEXT_BYTES: usize = 600;

/// One word for programs, which status spells as it is spelled here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    ArrivedBySync,
    Changed,
    ClusterNotRegistered,
    ClusterUnavailable,
    Conflict,
    Contested,
    Credential,
    Drifted,
    FieldDropped,
    Forbidden,
    Frozen,
    Immutable,
    Invalid,
    InvalidRule,
    KeepsChanging,
    KindMissing,
    LikelyMistake,
    ManifestsInvalid,
    ManifestsMissing,
    MatchFailed,
    Missing,
    MutationFailed,
    NamespaceMissing,
    NamespaceTerminating,
    Orphaned,
    Paused,
    Progressing,
    ReferenceMissing,
    Rejected,
    RevisionLost,
    RevisionTooLarge,
    Terminating,
    Throttled,
    TooManyCopies,
    TooManyHops,
    Unauthorized,
    Unhealthy,
    Unidentified,
    Warning,
    WrongScope,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Reason {
    /// Whether this is the reason that a stored or printed problem gives.
    pub fn is(self, word: &str) -> bool {
        self.to_string() == word
    }
}

/// Whether a problem's reason says that a cluster could not be asked, and so nothing is known.
pub fn is_outage(word: &str) -> bool {
    [Reason::ClusterUnavailable, Reason::Forbidden, Reason::Unauthorized, Reason::Throttled]
        .iter()
        .any(|reason| reason.is(word))
}

/// Whether a problem's reason names something that leaves a rule Ready.
pub fn is_intended(word: &str) -> bool {
    is_refusal(word)
        || [Reason::Frozen, Reason::Orphaned, Reason::Warning].iter().any(|reason| reason.is(word))
}

/// Whether a problem's reason says that a source is rightly not copied.
pub fn is_refusal(word: &str) -> bool {
    [Reason::Credential, Reason::Rejected, Reason::TooManyCopies].iter().any(|it| it.is(word))
}

/// Whether a problem's reason is about an object's health, and not about a write.
pub fn is_about_health(word: &str) -> bool {
    Reason::Progressing.is(word) || Reason::Unhealthy.is(word)
}

/// A problem, before it is tied to a cluster and an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    pub reason: Reason,
    pub cause: String,
    pub remedy: String,
}

impl Diagnosis {
    pub fn new(reason: Reason, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason, cause: shortened(cause.into()), remedy: shortened(remedy.into()) }
    }

    pub fn of_field(reason: Reason, error: &FieldError) -> Self {
        Self::new(reason, format!("{}: {}", error.path, error.cause), &error.remedy)
    }

    pub fn frozen() -> Self {
        Self::new(
            Reason::Frozen,
            "it is frozen, and so may differ from its source",
            format!("remove the annotation {} from the source or the copy", names::SYNC_DISABLED),
        )
    }

    /// The same, as what keeps a copy from being deleted.
    pub fn of_deletion(&self) -> Self {
        Self::new(self.reason, format!("cannot delete the copy: {}", self.cause), &self.remedy)
    }

    pub fn at(&self, cluster: &str, object: &str) -> Problem {
        Problem {
            cluster: cluster.into(),
            object: shortened(object.into()),
            reason: self.reason.to_string(),
            cause: self.cause.clone(),
            remedy: self.remedy.clone(),
        }
    }
}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        let diagnosis = Diagnosis::new(Reason::Invalid, format!("x{}", "é".repeat(1000)), "");
        assert_eq!(diagnosis.cause, format!("x{}…", "é".repeat(299)));
    }
}
