//! `kubeferry validate`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::check::check;
use super::input::{Input, check_stdin_is_read_once};
use super::output::{self, OutputArgs, Style, counted, one_line};

pub const AFTER_HELP: &str = "\
Exits with 1 if there is an error. Objects of other kinds are passed over.

Examples:
  kubeferry validate rule.yaml clusters/
  kustomize build . | kubeferry validate - -o json";

#[derive(Args)]
pub struct ValidateArgs {
    /// Files or folders of YAML or JSON; - is stdin
    #[arg(value_name = "FILE", required_unless_present = "filename")]
    files: Vec<PathBuf>,
    /// The same, as kubectl spells it
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Also read the folders in a folder
    #[arg(short = 'R', long)]
    recursive: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(arguments: ValidateArgs) -> anyhow::Result<ExitCode> {
    let paths = [arguments.filename, arguments.files].concat();
    check_stdin_is_read_once(&paths)?;
    let Input { manifests, mut problems, files } = Input::read(&paths, arguments.recursive);
    let checked = check(&manifests);
    let passed_over = manifests.len() - checked.objects;
    problems.extend(checked.problems);
    problems.sort();
    problems.dedup();

    if let Some(format) = arguments.output.format {
        format.print(&json!({
            "valid": problems.is_empty(), "checked": checked.objects, "passedOver": passed_over, "errors": problems,
        }))?;
    } else {
        let mut text = String::new();
        for problem in &problems {
            text += &format!(
                "{} {}\n",
                Style::Bad.paint(problem.place()),
                one_line(&problem.summary())
            );
            if !problem.remedy.is_empty() {
                text += &format!("  {}\n", one_line(&problem.remedy));
            }
        }
        text += &match problems.len() {
            0 => Style::Good.paint("no errors"),
            errors => Style::Bad.paint(counted(errors, "error")),
        };
        text += &format!(
            ": checked {} in {}",
            counted(checked.objects, "object"),
            counted(files, "file")
        );
        if passed_over > 0 {
            text += &format!(", and passed over {passed_over} of other kinds");
        }
        output::print(&(text + "\n"))?;
    }
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
