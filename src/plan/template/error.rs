//! What can go wrong. Messages name fields, functions and types, never values: those may be secret.

pub type Outcome<T> = Result<T, Fault>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Syntax(String),
    #[error("there is no function {name}")]
    UnknownFunction { name: String, nearest: Option<&'static str> },
    #[error("the function {name} is refused because it {reason}")]
    RefusedFunction { name: String, reason: &'static str },
    #[error("{0} has no value")]
    NoValue(String),
    /// The data does not suit what the template does with it.
    #[error("{0}")]
    Unsuitable(String),
    #[error("the text is past the limit of 4 MiB of output")]
    TooLarge,
    #[error("rendering went past the limit of a million steps")]
    TooManySteps,
    #[error("nested past the limit of 128 levels")]
    TooDeep,
}

impl Fault {
    pub fn unsuitable(cause: impl Into<String>) -> Self {
        Self::Unsuitable(cause.into())
    }

    pub fn syntax(cause: impl Into<String>) -> Self {
        Self::Syntax(cause.into())
    }
}

/// A fault, and the line of the template where it arose.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("template line {line}: {fault}")]
pub struct TemplateError {
    pub(super) line: usize,
    pub(super) fault: Fault,
}

impl TemplateError {
    pub fn remedy(&self) -> String {
        match &self.fault {
            Fault::UnknownFunction { nearest: Some(nearest), .. } => return format!("did you mean `{nearest}`?"),
            Fault::UnknownFunction { .. } => "start a field with a dot, or use a function from docs/templates.md",
            Fault::Syntax(_) => r#"correct the template; to print {{ itself, write {{ "{{" }}"#,
            Fault::RefusedFunction { .. } => "a copy must be reproducible: take the value from .Object or a Cluster",
            Fault::NoValue(_) => {
                r#"check the spelling, which starts with .Object, .Source or .Target; if it is optional, add | default "...""#
            }
            Fault::Unsuitable(_) => "change the template or the object; `kubeferry render` tries them offline",
            Fault::TooLarge | Fault::TooManySteps | Fault::TooDeep => {
                "look for a loop or a recursion that runs away, or do less in one template"
            }
        }
        .to_owned()
    }
}
