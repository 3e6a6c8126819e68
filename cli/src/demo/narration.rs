//! What the demo prints. Styles are for terminals only, and `NO_COLOR` turns them off.

use std::io::{self, IsTerminal, Write};

use trefoil_operator::Table;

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
    let lines = Table::of(header, rows.iter().cloned()).lines();
    let mut lines = lines.iter().map(|line| format!("  {line}"));
    print("");
    say(title);
    aside(&lines.next().unwrap_or_default());
    lines.for_each(|line| say(&line));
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
