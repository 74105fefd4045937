//! Parses and serialises YAML, with the position of every key and value. The only module that uses the YAML library.

use std::{fmt, thread};

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, MapAccess, SeqAccess};
use serde_json::Value;
use serde_saphyr::budget::{BudgetBreach, EnforcingPolicy};
use serde_saphyr::{Error, Location, Options, Spanned, UserMessageFormatter};

use crate::mask::format_pointer_segment;

const MAX_DOCUMENTS: usize = 100_000;
const MAX_NODES: usize = 50_000;
const MAX_DEPTH: usize = 32;
const MAX_TEXT_MIB: usize = 32;
/// Limits for a whole file. Without them, many small documents could each expand to the per-document limits.
const MAX_FILE_NODES: usize = 1_000_000;
const MAX_FILE_TEXT_MIB: usize = 64;

/// A position in a file, counted in characters from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
    pub length: usize,
}

impl Position {
    pub(crate) const START: Self = Self { line: 1, column: 1, length: 1 };
}

impl From<Location> for Position {
    fn from(location: Location) -> Self {
        let to_usize = |n: u64| usize::try_from(n).unwrap_or(1).max(1);
        Self {
            line: to_usize(location.line()),
            column: to_usize(location.column()),
            length: to_usize(location.span().len()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("line {}: {message}", position.line)]
pub struct SyntaxError {
    pub position: Position,
    pub message: String,
    pub help: String,
}

/// A value and where it was written.
#[derive(Debug)]
pub struct Node {
    pub position: Position,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Position, Node)>),
}

impl Node {
    pub fn into_json(self) -> Value {
        match self.content {
            Content::Scalar(value) => value,
            Content::List(items) => items.into_iter().map(Node::into_json).collect(),
            Content::Map(entries) => entries.into_iter().map(|(key, _, node)| (key, node.into_json())).collect(),
        }
    }

    /// Adds the number of values and the bytes of text in this node to `total`.
    fn measure(&self, total: &mut (usize, usize)) {
        total.0 += 1;
        match &self.content {
            Content::Scalar(value) => total.1 += value.as_str().map_or(0, str::len),
            Content::List(items) => items.iter().for_each(|item| item.measure(total)),
            Content::Map(entries) => {
                for (key, _, node) in entries {
                    total.1 += key.len();
                    node.measure(total);
                }
            }
        }
    }

    /// The position of `pointer`, or of its deepest existing ancestor. For a scalar it is the position of the value,
    /// unless `at_key` is set.
    pub fn locate(&self, pointer: &str, at_key: bool) -> Position {
        let (mut node, mut position) = (self, self.position);
        for segment in pointer.split('/').skip(1) {
            let child = match &node.content {
                Content::Scalar(_) => None,
                Content::List(items) => segment.parse().ok().and_then(|i: usize| items.get(i)).map(|n| (n, n.position)),
                Content::Map(entries) => entries
                    .iter()
                    .find(|(key, ..)| format_pointer_segment(key)[1..] == *segment)
                    .map(|(_, key_position, node)| (node, *key_position)),
            };
            let Some(child) = child else { return position };
            (node, position) = child;
        }
        if !at_key && matches!(&node.content, Content::Scalar(value) if !value.is_null()) {
            node.position
        } else {
            position
        }
    }

    /// The objects in this document: itself, or the items of a list of objects.
    fn into_objects(mut self) -> Vec<Node> {
        let is_list = |node: &Node| matches!(&node.content, Content::Scalar(kind) if kind == "List");
        if let Content::Map(entries) = &mut self.content
            && !entries.iter().any(|(key, _, node)| key == "kind" && !is_list(node))
            && let Some(index) = entries.iter().position(|(key, ..)| key == "items")
        {
            self = entries.swap_remove(index).2;
        }
        if let Content::List(items) = self.content { items } else { vec![self] }
    }
}

/// A value with its position if `WITH_POSITIONS` is set. Positions cost time and memory, and only diagnostics need
/// them.
struct Positioned<T, const WITH_POSITIONS: bool>(T, Position);

impl<'de, T: Deserialize<'de>, const WITH_POSITIONS: bool> Deserialize<'de> for Positioned<T, WITH_POSITIONS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if WITH_POSITIONS {
            Spanned::<T>::deserialize(deserializer).map(|it| Self(it.value, it.defined.into()))
        } else {
            T::deserialize(deserializer).map(|it| Self(it, Position::START))
        }
    }
}

struct Visited<const WITH_POSITIONS: bool>(Content);

type PositionedNode<const WITH_POSITIONS: bool> = Positioned<Visited<WITH_POSITIONS>, WITH_POSITIONS>;

impl<const WITH_POSITIONS: bool> From<PositionedNode<WITH_POSITIONS>> for Node {
    fn from(Positioned(Visited(content), position): PositionedNode<WITH_POSITIONS>) -> Self {
        Self { position, content }
    }
}

impl<'de, const WITH_POSITIONS: bool> Deserialize<'de> for Visited<WITH_POSITIONS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor::<WITH_POSITIONS>).map(Self)
    }
}

struct ContentVisitor<const WITH_POSITIONS: bool>;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Content, E> { Ok(Content::Scalar(value.into())) })*
    };
}

impl<'de, const WITH_POSITIONS: bool> de::Visitor<'de> for ContentVisitor<WITH_POSITIONS> {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str, visit_string: String);

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| list.next_element::<PositionedNode<WITH_POSITIONS>>().transpose());
        items.map(|item| item.map(Node::from)).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some((Positioned(key, key_position), node)) =
            map.next_entry::<Positioned<String, WITH_POSITIONS>, PositionedNode<WITH_POSITIONS>>()?
        {
            entries.push((key, key_position, node.into()));
        }
        Ok(Content::Map(entries))
    }
}

fn build_options() -> Options {
    serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        with_snippet: false,
        emit_comments: false,
        budget_scope: EnforcingPolicy::PerDocumentCounting,
        budget: serde_saphyr::budget! {
            enforce_alias_anchor_ratio: false,
            max_documents: MAX_DOCUMENTS,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: MAX_TEXT_MIB << 20,
        },
    }
}

type Objects = (Vec<Node>, Option<SyntaxError>);

/// Returns the objects of `text` up to its first syntax error, and that error. The nodes have positions if
/// `WITH_POSITIONS` is set.
pub fn objects<const WITH_POSITIONS: bool>(text: &str) -> Objects {
    // An error in a part has no position in the file, so the whole file is parsed again for it.
    let nodes = if WITH_POSITIONS { None } else { parse_in_parallel(text) };
    nodes.map_or_else(|| parse_objects::<WITH_POSITIONS>(text, &mut (0, 0)), |nodes| (nodes, None))
}

/// Splits `text` into at most `count` similar parts. In YAML, a line that is `---` starts a document wherever it is.
fn split_at_documents(mut text: &str, count: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    for remaining_count in (2..=count).rev() {
        let start = text.floor_char_boundary(text.len() / remaining_count);
        let mut markers = text[start..].match_indices("\n---").map(|(offset, _)| start + offset + 1);
        let Some(index) = markers.find(|index| text[index + 3..].starts_with(['\n', '\r'])) else { break };
        parts.push(&text[..index]);
        text = &text[index..];
    }
    parts.push(text);
    parts
}

/// None if `text` is small, has an error or may exceed a limit.
fn parse_in_parallel(text: &str) -> Option<Vec<Node>> {
    const MIN_PART_BYTES: usize = 4 << 10;
    const MAX_THREADS: usize = 4;
    let count = Some((text.len() / MIN_PART_BYTES).min(MAX_THREADS)).filter(|count| *count > 1)?;
    // Each part has a budget of its own, and the limit on documents is the file's.
    if text.matches("\n---").count() + text.matches("\n...").count() >= MAX_DOCUMENTS {
        return None;
    }
    let parts = split_at_documents(text, count.min(thread::available_parallelism().ok()?.get()));
    let parse = |part: &str| {
        let mut total = (0, 0);
        let (nodes, error) = parse_objects::<false>(part, &mut total);
        error.is_none().then_some((nodes, total))
    };
    thread::scope(|scope| {
        let spawn = |part| thread::Builder::new().spawn_scoped(scope, move || parse(part)).ok();
        let threads: Vec<_> = parts[1..].iter().map(|part| spawn(*part)).collect();
        let (mut nodes, mut total) = parse(parts[0])?;
        for thread in threads {
            let (later_nodes, size) = thread?.join().ok()??;
            nodes.extend(later_nodes);
            total = (total.0 + size.0, total.1 + size.1);
        }
        is_within_file_limits(total).then_some(nodes)
    })
}

fn is_within_file_limits((node_count, text_bytes): (usize, usize)) -> bool {
    node_count <= MAX_FILE_NODES && text_bytes <= MAX_FILE_TEXT_MIB << 20
}

/// `total` gets the number of values and the bytes of text.
fn parse_objects<const WITH_POSITIONS: bool>(text: &str, total: &mut (usize, usize)) -> Objects {
    let mut nodes = Vec::new();
    for document in serde_saphyr::iter_from_str_with_options(text, build_options()) {
        match document {
            Ok::<PositionedNode<WITH_POSITIONS>, _>(node) => {
                let node = Node::from(node);
                node.measure(total);
                if !is_within_file_limits(*total) {
                    let (message, help) = describe_exceeded_limit(format!(
                        "a file holds at most {MAX_FILE_NODES} values and {MAX_FILE_TEXT_MIB} MiB of text, aliases included"
                    ));
                    return (Vec::new(), Some(SyntaxError { position: Position::START, message, help }));
                }
                nodes.extend(node.into_objects());
            }
            Err(error) => return (nodes, Some(to_syntax_error(&error, text))),
        }
    }
    (nodes, None)
}

/// Deserialises `text`, which is a single document.
pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, SyntaxError> {
    serde_saphyr::from_str_with_options(text, build_options()).map_err(|error| to_syntax_error(&error, text))
}

pub fn to_string(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("JSON is YAML")
}

fn describe_exceeded_limit(description: impl fmt::Display) -> (String, String) {
    (format!("too large: {description}"), "split it, or use fewer aliases".into())
}

fn to_syntax_error(error: &Error, text: &str) -> SyntaxError {
    let position = error.location().map_or(Position::START, Position::from);
    let line = text.lines().nth(position.line - 1).unwrap_or_default();
    let (message, help) = match (error.original_error(), error.budget_breach()) {
        (_, Some(BudgetBreach::Depth { .. })) => {
            describe_exceeded_limit(format!("nested deeper than {MAX_DEPTH} levels"))
        }
        (_, Some(BudgetBreach::Documents { .. })) => {
            describe_exceeded_limit(format!("more than {MAX_DOCUMENTS} documents"))
        }
        (_, Some(_)) | (Error::AliasReplayLimitExceeded { .. }, _) => describe_exceeded_limit(format!(
            "a document holds at most {MAX_NODES} values and {MAX_TEXT_MIB} MiB of text, aliases included"
        )),
        (Error::DuplicateMappingKey { key, .. }, _) => (
            format!("duplicate key `{}`", key.as_deref().unwrap_or_default()),
            "keep one of them; between two objects, put a line with `---`".into(),
        ),
        _ if line[..line.len() - line.trim_start().len()].contains('\t') => {
            ("a tab indents this line".into(), "YAML is indented with spaces".into())
        }
        _ if line.contains('\u{a0}') => {
            ("this line has a no-break space".into(), "it comes from pasted text; type an ordinary space".into())
        }
        _ if line.starts_with("```") => ("this is a Markdown fence".into(), "remove the lines with ```".into()),
        _ if error.to_string().contains("recursion limit") => {
            describe_exceeded_limit(format!("nested deeper than {MAX_DEPTH} levels"))
        }
        (other, _) => {
            use serde_saphyr::MessageFormatter;
            let help = if line.split('"').skip(1).step_by(2).any(|quoted| quoted.contains(":\\")) {
                "in double quotes a backslash starts an escape; put a Windows path in single quotes"
            } else {
                "check the indentation, and quote text that holds `: `, ` #` or brackets"
            };
            (format!("not valid YAML: {}", UserMessageFormatter.format_message(other)), help.into())
        }
    };
    SyntaxError { position, message, help }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_outcome((nodes, error): Objects) -> (Vec<Value>, Option<String>) {
        (nodes.into_iter().map(Node::into_json).collect(), error.map(|error| error.to_string()))
    }

    #[test]
    fn a_windows_path_in_double_quotes_gets_its_own_hint() {
        assert!(objects::<false>(r#"workspace: "C:\Users""#).1.unwrap().help.contains("single quotes"));
    }

    #[test]
    fn a_large_file_gives_the_same_result_in_parts_as_in_one_piece() {
        let documents = [
            "a: 1\n",
            "a: |+\n  ---\n  é\n\n",
            "a: &x [1]\nb: *x\n",
            "# comment\n",
            "a: 1\n...\n%YAML 1.2\n",
            "a: 1\r\n---\r\nb: 2\r\n",
            "----: 1\n---x: 2\n",
            "- a: 1\n- b: 2\n",
        ];
        let errors = ["", "a: *x\n", "a: \"open\n", "a: [\n", "a: 1\na: 2\n"];
        let mut rng = fastrand::Rng::with_seed(21);
        for error in errors.repeat(4) {
            let mut parts: Vec<_> = (0..800).map(|_| rng.choice(documents).unwrap()).collect();
            parts.insert(rng.usize(..parts.len()), error);
            let text = parts.join("---\n") + "---\n";
            assert_eq!(split_at_documents(&text, 3).concat(), text);
            assert_eq!(to_outcome(objects::<false>(&text)), to_outcome(parse_objects::<false>(&text, &mut (0, 0))));
        }
    }
}
