//! What commands print: results to stdout, the rest to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use clap::{Args, ValueEnum};
use serde_json::Value;

pub use crate::daemon::one_line;
use crate::yaml;

#[derive(Args, Clone, Copy, Debug)]
pub struct OutputArgs {
    /// Print the result for a program to read
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// Both escape whatever could steer a terminal.
    pub fn print(self, value: &Value) -> anyhow::Result<()> {
        match self {
            Self::Json => print(&(yaml::escape_json(&format!("{value:#}")) + "\n")),
            Self::Yaml => print(&yaml::to_string(value)),
        }
    }
}

/// Writes a result as it is, so users' text must have passed [`one_line`] or [`Style::paint`].
/// A reader that has gone is no error: the exit code still tells the outcome.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

/// Writes one line that is not part of the result.
pub fn note(text: impl Display) {
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", one_line(&text.to_string()));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Good,
    Bad,
    Faint,
}

impl Style {
    /// One line of text for stdout: escaped, and in colour if that is a terminal that wants it.
    pub fn paint(self, text: impl Display) -> String {
        let text = one_line(&text.to_string());
        let code = match self {
            Self::Good => 32,
            Self::Bad => 31,
            Self::Faint => 2,
        };
        if wants_colour() { format!("\x1b[{code}m{text}\x1b[0m") } else { text }
    }
}

fn wants_colour() -> bool {
    io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// `1 rule`, `2 rules`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
