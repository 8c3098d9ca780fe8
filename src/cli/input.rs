//! Reads manifests as kubectl does: from files, folders and stdin, several to a file or in a List.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::output;
use super::problem::Problem;
use crate::object::MAX_BYTES;
use crate::plan::rule::FieldError;
use crate::yaml::{self, Document};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// An object with an `apiVersion` and a `kind`, and where it was written.
pub struct Manifest {
    pub value: Value,
    file: Arc<str>,
    /// Kept for its lines; its value has moved into the manifests.
    document: Arc<Document>,
    /// The path to an item of a List, such as `items[2].`.
    prefix: String,
}

impl Manifest {
    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// Finds the line of an error in one of this object's fields.
    pub fn problem(&self, FieldError { path, cause, remedy }: FieldError) -> Problem {
        Problem {
            file: self.file.to_string(),
            line: self.document.line_of(&format!("{}{path}", self.prefix)),
            object: format!("{} {}", self.kind(), self.name()).trim().to_owned(),
            field: path,
            cause,
            remedy,
        }
    }

    pub fn fault(
        &self,
        field: &str,
        cause: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Problem {
        self.problem(FieldError { path: field.into(), cause: cause.into(), remedy: remedy.into() })
    }

    /// kubectl would drop the earlier value of each without a word.
    pub fn repeated_keys(&self) -> impl Iterator<Item = Problem> {
        self.document.repeated_keys.iter().map(|(line, key)| {
            let remedy = match key.as_str() {
                "apiVersion" | "kind" | "metadata" | "spec" => {
                    "put a line with --- between two objects"
                }
                _ => "keep one of them",
            };
            Problem {
                line: *line,
                ..Problem::in_file(&self.file, format!("the key {key:?} is given twice"), remedy)
            }
        })
    }
}

/// All that could be read, and why the rest could not.
#[derive(Default)]
pub struct Input {
    pub manifests: Vec<Manifest>,
    pub problems: Vec<Problem>,
    pub files: usize,
}

impl Input {
    /// `-` is stdin. Of a folder, the YAML and JSON files are read in order of name.
    pub fn read(paths: &[PathBuf], recursive: bool) -> Self {
        let mut input = Self::default();
        for path in paths {
            let before = input.manifests.len() + input.problems.len();
            if is_stdin(path) {
                input.read_file(path, Ok(io::stdin().lock()));
            } else if path.is_dir() {
                input.read_folder(path, recursive);
            } else {
                input.read_file(path, File::open(path));
            }
            if input.manifests.len() + input.problems.len() == before {
                let remedy =
                    if path.is_dir() { "only .yaml, .yml and .json files are read" } else { "" };
                input.problems.push(Problem::in_file(
                    &name_of(path),
                    "it holds no objects",
                    remedy,
                ));
            }
        }
        input
    }

    fn read_folder(&mut self, folder: &Path, recursive: bool) {
        let listing = fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = match listing {
            Ok(paths) => paths,
            Err(error) => return self.problems.push(unreadable(folder, &error)),
        };
        paths.retain(|path| {
            !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        });
        paths.sort();
        for path in paths {
            let extension = path.extension().unwrap_or_default();
            if !path.is_dir() {
                if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                    self.read_file(&path, File::open(&path));
                }
            } else if path.is_symlink() {
                output::note(format_args!(
                    "{}: not read, because it is a link to a folder",
                    path.display()
                ));
            } else if recursive {
                self.read_folder(&path, recursive);
            } else {
                output::note(format_args!("{}: not read without --recursive", path.display()));
            }
        }
    }

    fn read_file(&mut self, path: &Path, opened: io::Result<impl Read>) {
        self.files += 1;
        // One byte more than the limit is enough to be refused for it. Room that is never written
        // costs nothing, while growing to it would take three times as much.
        let mut bytes = Vec::with_capacity(MAX_BYTES + 1);
        if let Err(error) =
            opened.and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        {
            return self.problems.push(unreadable(path, &error));
        }
        bytes.shrink_to_fit();
        let file: Arc<str> = name_of(path).into();
        match yaml::parse_documents(&bytes) {
            Err(error) => {
                self.problems.push(Problem {
                    line: error.line.unwrap_or(0),
                    ..Problem::in_file(&file, error.cause, "")
                });
            }
            Ok(documents) => {
                for mut document in documents {
                    let value = document.value.take();
                    self.add(Manifest {
                        value,
                        file: file.clone(),
                        document: Arc::new(document),
                        prefix: String::new(),
                    });
                }
            }
        }
    }

    fn add(&mut self, mut manifest: Manifest) {
        if !manifest.value.is_object() {
            let remedy = "write a map with apiVersion and kind; put --- between objects, or use a kind: List";
            return self.problems.push(manifest.fault(
                "",
                "this is not a Kubernetes object",
                remedy,
            ));
        }
        // A list has no name, and kubectl opens it however its kind is spelt.
        if manifest.value["items"].is_array() && manifest.name().is_empty() {
            return self.add_items(manifest.value["items"].take(), &manifest);
        }
        // Whatever its kind now seems to be, another object may be lost under it.
        if manifest.document.repeated_keys.iter().any(|(_, key)| key == "apiVersion") {
            return self.problems.extend(manifest.repeated_keys().take(1));
        }
        match [("apiVersion", manifest.api_version()), ("kind", manifest.kind())]
            .iter()
            .find(|(_, text)| text.is_empty())
        {
            Some((field, _)) => {
                self.problems.push(manifest.fault(
                    field,
                    "it is missing",
                    "every object needs apiVersion and kind",
                ));
            }
            None => self.manifests.push(manifest),
        }
    }

    fn add_items(&mut self, items: Value, list: &Manifest) {
        let Value::Array(items) = items else { return };
        for (position, mut value) in items.into_iter().enumerate() {
            // In an API server's own lists, such as a SecretList, the items do not repeat these.
            if let Some(fields) = value.as_object_mut() {
                fields.entry("apiVersion").or_insert(list.api_version().into());
                fields.entry("kind").or_insert(list.kind().strip_suffix("List").into());
            }
            let prefix = format!("{}items[{position}].", list.prefix);
            self.add(Manifest {
                value,
                file: list.file.clone(),
                document: list.document.clone(),
                prefix,
            });
        }
    }
}

/// Stdin has nothing left for a second reader.
pub fn check_stdin_is_read_once<'a>(
    paths: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let readers = paths.into_iter().filter(|path| is_stdin(path)).count();
    anyhow::ensure!(readers <= 1, "stdin (-) can be read only once; put the other input in a file");
    Ok(())
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn name_of(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".into() } else { path.display().to_string() }
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    let name = name_of(path);
    let remedy = match error.kind() {
        io::ErrorKind::NotFound if name.contains("://") => {
            "URLs are not fetched; download it, or pipe it to -"
        }
        io::ErrorKind::NotFound => "check the path",
        _ => "",
    };
    Problem::in_file(&name, format!("cannot read it: {error}"), remedy)
}
