//! What the demo prints. Styles are for terminals only, and `NO_COLOR` turns them off.

use std::io::{self, IsTerminal, Write};

const BOLD: &str = "1";
const DIM: &str = "2";
const GREEN: &str = "32";

pub(super) fn heading(text: &str) {
    print(&format!("\n{}", styled(BOLD, text)));
}

pub(super) fn say(text: &str) {
    print(format!("   {text}").trim_end());
}

pub(super) fn aside(text: &str) {
    say(&styled(DIM, text));
}

/// States something that has just been checked.
pub(super) fn confirm(text: &str) {
    say(&format!("{} {text}", styled(GREEN, "ok")));
}

pub(super) fn table<const N: usize>(title: &str, header: [&str; N], rows: &[[String; N]]) {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].len()).fold(header[column].len(), usize::max)
    });
    let line = |cells: [&str; N]| {
        let padded = cells.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}"));
        padded.collect::<String>().trim_end().to_owned()
    };
    print("");
    say(title);
    aside(&line(header));
    rows.iter().for_each(|row| say(&line(row.each_ref().map(String::as_str))));
}

fn styled(style: &str, text: &str) -> String {
    let unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if unwanted || !io::stdout().is_terminal() {
        return text.into();
    }
    format!("\x1b[{style}m{text}\x1b[0m")
}

/// Unlike `println!`, this survives `trefoil demo | head`.
fn print(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}
