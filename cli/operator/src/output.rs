//! Tables and JSON that are safe to print, whoever has chosen the names in them.

use std::fmt::{self, Display};
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use crate::failure::Result;
use crate::{Exit, Failure};

/// Columns as wide as their widest cell, two spaces apart.
pub struct Table<const N: usize> {
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(header: [&str; N]) -> Self {
        Self { rows: vec![header.map(String::from)] }
    }

    pub fn of(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let mut table = Self::new(header);
        rows.into_iter().for_each(|row| table.row(row));
        table
    }

    pub fn row(&mut self, cells: [String; N]) {
        self.rows.push(cells.map(|cell| printable(&cell)));
    }

    /// The header's comes first.
    pub fn lines(&self) -> Vec<String> {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING).add_rows(&self.rows);
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        table.trim_fmt().lines().map(String::from).collect()
    }
}

impl<const N: usize> Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}

/// Spells out whatever a terminal would obey instead of showing.
pub fn printable(text: &str) -> String {
    replace_unprintable(text, |letter| letter.escape_default().to_string())
}

fn replace_unprintable(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        // Beside controls, those that break lines or turn the direction of the text.
        let rearranges = matches!(
            letter,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if letter.is_control() || rearranges {
            safe.push_str(&spell(letter));
        } else {
            safe.push(letter);
        }
    }
    safe
}

/// A value as people read it. Nothing at all is a dash.
pub(crate) fn cell(value: &impl Serialize) -> String {
    plain(&json!(value))
}

fn plain(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(", "),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("{name}={}", plain(value)));
            Vec::from_iter(fields).join(" ")
        }
    };
    if text.is_empty() { "-".into() } else { text }
}

/// Empty unless the value is a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty unless the value is a list.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// One row for each attribute, with those of nested objects as `outer.inner`.
pub(crate) fn attributes(resource: &impl Serialize) -> Table<2> {
    fn add(table: &mut Table<2>, path: &str, value: &Value) {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => fields.iter().for_each(|(name, value)| {
                add(table, format!("{path}.{name}").trim_start_matches('.'), value);
            }),
            None => table.row([path.into(), cell(value)]),
        }
    }
    let mut table = Table::new(["FIELD", "VALUE"]);
    add(&mut table, "", &json!(resource));
    table
}

/// Unlike `println!`, this survives a reader that has seen enough, such as `head`.
pub fn print(text: impl Display) -> Result {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(Exit::Failed, format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result {
    let json = serde_json::to_string_pretty(value)
        .map_err(|error| Failure::new(Exit::Failed, error.to_string()))?;
    // JSON escapes only ASCII's controls. A line break that is left is the layout's own.
    print(replace_unprintable(&json, |letter| match letter {
        '\n' => letter.into(),
        _ => format!("\\u{:04x}", u32::from(letter)),
    }))
}

/// A remark beside the result.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}
