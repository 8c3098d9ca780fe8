//! Go templates with sprig's functions, bounded in time and memory. `docs/templates.md` is the manual.
//!
//! The engine is our own because a template comes from whoever may write a rule, and the crates for
//! the job cannot hold one to its limits. The nearest, gtmpl-ng, counts only loop iterations, so
//! recursion and deep copies of variables go unmetered. It also has no bytes, no `set` in place and
//! no way to answer `.GetName` without `range` and `toJson` seeing it, and its errors hold values.

mod budget;
mod data;
mod error;
mod functions;
mod parse;
mod print;
mod run;
mod scan;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

pub use data::Data;
pub use error::TemplateError;

use syntax::{Node, Program};

/// A parsed template. The same data always renders to the same text.
#[derive(Debug)]
pub struct Template(Program);

impl Template {
    /// Checks syntax, variables, function names, argument counts and literal regular expressions.
    pub fn parse(text: &str) -> Result<Self, TemplateError> {
        parse::parse(text).map(Self)
    }

    /// The text, if it holds no action.
    pub fn literal(&self) -> Option<&str> {
        match self.0.main.nodes.as_slice() {
            [] => Some(""),
            [Node::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// False only if no change to a Cluster can change the result.
    pub fn reads_clusters(&self) -> bool {
        self.0.reads_clusters
    }

    pub fn render(&self, data: &Data) -> Result<String, TemplateError> {
        run::render(&self.0, data)
    }
}
