//! A parsed document that remembers its lines, and in which an alias still shares its anchor's node.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

/// What even the smallest map takes in memory: one B-tree leaf.
const MAP_BYTES: usize = 640;

#[derive(Debug)]
pub struct Node {
    pub line: usize,
    /// About how many bytes the node takes once every alias in it is expanded.
    pub weight: usize,
    /// How many maps and lists nest in it, itself included.
    pub depth: usize,
    pub body: Body,
}

#[derive(Debug)]
pub enum Body {
    Scalar(Value),
    List(Vec<Arc<Node>>),
    Map(BTreeMap<String, Field>),
}

#[derive(Clone, Debug)]
pub struct Field {
    /// The line of the key.
    pub line: usize,
    pub node: Arc<Node>,
}

impl Node {
    pub fn new(line: usize, body: Body) -> Self {
        let add = |(weight, depth): (usize, usize), key: usize, child: &Node| {
            (weight.saturating_add(key).saturating_add(child.weight), depth.max(child.depth + 1))
        };
        let (weight, depth) = match &body {
            Body::Scalar(value) => (value.as_str().map_or(0, str::len), 0),
            Body::List(items) => items.iter().fold((0, 1), |sum, item| add(sum, 0, item)),
            Body::Map(fields) => fields
                .iter()
                .fold((MAP_BYTES, 1), |sum, (key, field)| add(sum, key.len(), &field.node)),
        };
        Self { line, weight: weight.saturating_add(size_of::<Value>()), depth, body }
    }

    pub fn to_value(&self) -> Value {
        match &self.body {
            Body::Scalar(value) => value.clone(),
            Body::List(items) => items.iter().map(|item| item.to_value()).collect(),
            Body::Map(fields) => {
                fields.iter().map(|(key, field)| (key.clone(), field.node.to_value())).collect()
            }
        }
    }

    pub fn line_of(&self, mut path: &str) -> usize {
        let (mut node, mut line) = (self, self.line);
        while let Some((child, child_line, rest)) = node.step(path) {
            (node, line, path) = (child, child_line, rest);
        }
        line
    }

    /// The child that the path starts with, its line, and the rest of the path.
    fn step<'p>(&self, path: &'p str) -> Option<(&Node, usize, &'p str)> {
        match &self.body {
            Body::Scalar(_) => None,
            Body::List(items) => {
                let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
                let item = items.get(index.parse::<usize>().ok()?)?;
                Some((item, item.line, rest))
            }
            Body::Map(fields) => {
                if let Some((key, rest)) =
                    path.strip_prefix('[').and_then(|path| path.split_once(']'))
                {
                    let field = fields.get(key.trim_matches('"'))?;
                    return Some((&field.node, field.line, rest));
                }
                // Keys hold dots too, so the longest one that fits wins.
                let path = path.strip_prefix('.').unwrap_or(path);
                let ends = std::iter::once(path.len())
                    .chain(path.rmatch_indices(['.', '[']).map(|(at, _)| at));
                ends.map(|end| path.split_at(end)).find_map(|(key, rest)| {
                    fields.get(key).map(|field| (&*field.node, field.line, rest))
                })
            }
        }
    }
}
