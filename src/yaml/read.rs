//! Turns the parser's events into documents, within the limits on depth and aliases.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};
use serde_json::Value;

use super::tree::{Body, Field, Node};
use super::{Document, MAX_BYTES, MAX_DEPTH, YamlError, scalar};

const TOO_DEEP: &str = "nested past the limit of 128 levels";

#[derive(Default)]
pub struct Reader {
    /// Expanded only once the whole input is known to be within the limits.
    roots: Vec<Root>,
    anchors: HashMap<usize, Arc<Node>>,
    open: Vec<Open>,
    repeated_keys: Vec<(usize, String)>,
    alias_bytes: usize,
}

struct Root {
    node: Arc<Node>,
    repeated_keys: Vec<(usize, String)>,
}

/// A map or list whose end is yet to come.
struct Open {
    line: usize,
    anchor: usize,
    body: Body,
    key: Option<Key>,
    /// Keys that came from `<<`, which may be given again.
    merged: BTreeSet<String>,
}

enum Key {
    Merge,
    Named(usize, String),
}

impl Reader {
    pub fn read(&mut self, text: &str, lines_before: usize) -> Result<(), YamlError> {
        if text.contains('\0') {
            return Err(YamlError {
                line: None,
                cause: "holds a NUL character, which YAML does not allow".into(),
            });
        }
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            // YAML ends a key after 1,024 characters; JSON does not.
            simple_key_max_lookahead: 64 << 10,
        };
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|error| {
                YamlError::at(lines_before + error.marker().line(), describe(&error, text))
            })?;
            let line = lines_before + span.start.line();
            self.take(event, line).map_err(|cause| YamlError::at(line, cause))?;
        }
        Ok(())
    }

    pub fn into_documents(self) -> Vec<Document> {
        let document = |Root { node, repeated_keys }| Document {
            value: node.to_value(),
            repeated_keys,
            root: node,
        };
        self.roots.into_iter().map(document).collect()
    }

    fn take(&mut self, event: Event<'_>, line: usize) -> Result<(), &'static str> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let plain = style == ScalarStyle::Plain;
                if plain
                    && text == "<<"
                    && let Some(Open { body: Body::Map(_), key: key @ None, .. }) =
                        self.open.last_mut()
                {
                    *key = Some(Key::Merge);
                    return Ok(());
                }
                let value = match tag {
                    Some(tag) => scalar::tagged(
                        &text,
                        tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref(),
                    )?,
                    None if plain => scalar::plain(&text)?,
                    None => Value::String(text.into_owned()),
                };
                self.close(line, anchor, Body::Scalar(value))
            }
            Event::SequenceStart(_, anchor, _) => self.begin(line, anchor, Body::List(Vec::new())),
            Event::MappingStart(_, anchor, _) => {
                self.begin(line, anchor, Body::Map(BTreeMap::new()))
            }
            Event::SequenceEnd | Event::MappingEnd => {
                self.open.pop().map_or(Ok(()), |open| self.close(open.line, open.anchor, open.body))
            }
            Event::Alias(anchor) => {
                let node = self
                    .anchors
                    .get(&anchor)
                    .ok_or("an alias refers to a value that contains it")?
                    .clone();
                self.alias_bytes = self.alias_bytes.saturating_add(node.weight);
                if self.alias_bytes > MAX_BYTES {
                    return Err("aliases expand past the limit of 64 MiB");
                }
                if self.open.len() + node.depth > MAX_DEPTH {
                    return Err(TOO_DEEP);
                }
                self.attach(line, node)
            }
            Event::DocumentEnd => {
                self.anchors.clear();
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, line: usize, anchor: usize, body: Body) -> Result<(), &'static str> {
        if self.open.len() == MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.open.push(Open { line, anchor, body, key: None, merged: BTreeSet::new() });
        Ok(())
    }

    fn close(&mut self, line: usize, anchor: usize, body: Body) -> Result<(), &'static str> {
        let node = Arc::new(Node::new(line, body));
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        self.attach(line, node)
    }

    fn attach(&mut self, line: usize, node: Arc<Node>) -> Result<(), &'static str> {
        match self.open.last_mut() {
            None if matches!(node.body, Body::Scalar(Value::Null)) => {}
            None => self
                .roots
                .push(Root { node, repeated_keys: std::mem::take(&mut self.repeated_keys) }),
            Some(Open { body: Body::Map(fields), key, merged, .. }) => match key.take() {
                None => *key = Some(Key::Named(line, key_text(&node)?)),
                Some(Key::Merge) => merge(fields, merged, &node)?,
                Some(Key::Named(line, name)) => {
                    if !merged.remove(&name) && fields.contains_key(&name) {
                        self.repeated_keys.push((line, name.clone()));
                    }
                    fields.insert(name, Field { line, node });
                }
            },
            Some(Open { body: Body::List(items), .. }) => items.push(node),
            Some(Open { body: Body::Scalar(_), .. }) => {}
        }
        Ok(())
    }
}

fn key_text(node: &Node) -> Result<String, &'static str> {
    match &node.body {
        Body::Scalar(Value::String(text)) => Ok(text.clone()),
        Body::Scalar(Value::Null) => Err("a key is empty or null; put it in quotes"),
        Body::Scalar(other) => Ok(other.to_string()),
        Body::List(_) | Body::Map(_) => {
            Err("a key is a map or a list; put a value that starts with {{ in quotes")
        }
    }
}

/// As in kubectl, the first of several maps wins, and `<<` replaces keys written above it.
fn merge(
    fields: &mut BTreeMap<String, Field>,
    merged: &mut BTreeSet<String>,
    from: &Arc<Node>,
) -> Result<(), &'static str> {
    let maps = match &from.body {
        Body::List(items) => items.as_slice(),
        _ => std::slice::from_ref(from),
    };
    for map in maps.iter().rev() {
        let Body::Map(inherited) = &map.body else {
            return Err("<< takes a map or a list of maps");
        };
        merged.extend(inherited.keys().cloned());
        fields.extend(inherited.clone());
    }
    Ok(())
}

/// Slips of copying and pasting, which the parser stumbles over only a line or two later.
fn pasting_slip(text: &str, error_line: usize) -> Option<&'static str> {
    text.lines().take(error_line).skip(error_line.saturating_sub(3)).find_map(|line| {
        let line = line.trim_start_matches(' ');
        if line.starts_with("```") {
            Some("; remove the Markdown fence around the text")
        } else if line.starts_with("//") || line.starts_with("/*") {
            Some("; remove the comment above, since only # starts one")
        } else if line.starts_with('\u{a0}')
            || line.contains(":\u{a0}")
            || line.starts_with("-\u{a0}")
        {
            Some(
                "; replace the no-break space (U+00A0) in or just above this line with a plain one",
            )
        } else {
            None
        }
    })
}

fn describe(error: &ScanError, text: &str) -> String {
    let mut cause = error.info();
    let advice = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return TOO_DEEP.into(),
        // The one message of the parser's that shows input.
        ErrorKind::UnexpectedCharacter { .. } => {
            cause = "a character that cannot stand here".into();
            "; put the value in double quotes"
        }
        ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => {
            "; check the indentation, and put a value that holds \": \" in quotes"
        }
        ErrorKind::ExpectedBlockMappingKey | ErrorKind::ExpectedBlockSequenceEntry => {
            "; check the indentation"
        }
        ErrorKind::UnknownAnchor => "; put a value that starts with * in quotes",
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation => "; indent with spaces",
        _ => "",
    };
    format!("invalid YAML: {cause}{}", pasting_slip(text, error.marker().line()).unwrap_or(advice))
}
