//! The language: `not` binds tighter than `and`, and that tighter than `or`.

use std::iter::Peekable;

use regex::Regex;

use crate::check::{Check, Template};

/// Of parentheses and `not`s.
const MAX_DEPTH: usize = 32;

type Words<'a> = Peekable<std::vec::IntoIter<&'a str>>;

pub(crate) fn rule(text: &str) -> Result<Check, String> {
    if text.is_empty() {
        return Ok(Check::All(Vec::new()));
    }
    let words = &mut Vec::from_iter(text.split_whitespace().flat_map(split)).into_iter().peekable();
    let check = alternatives(words, 0)?;
    words.next().map_or(Ok(check), |word| Err(format!("'{word}' is out of place")))
}

/// Parentheses count only at a word's ends, since `%(key)s` has some too.
fn split(word: &str) -> impl Iterator<Item = &str> {
    let opened = word.trim_start_matches('(');
    let core = opened.trim_end_matches(')');
    let opening = std::iter::repeat_n("(", word.len() - opened.len());
    let closing = std::iter::repeat_n(")", opened.len() - core.len());
    opening.chain(Some(core).filter(|core| !core.is_empty())).chain(closing)
}

fn take(words: &mut Words, keyword: &str) -> bool {
    words.next_if(|word| word.eq_ignore_ascii_case(keyword)).is_some()
}

fn alternatives(words: &mut Words, depth: usize) -> Result<Check, String> {
    let mut any = Vec::new();
    loop {
        let mut all = vec![operand(words, depth)?];
        while take(words, "and") {
            all.push(operand(words, depth)?);
        }
        any.push(Check::All(all));
        if !take(words, "or") {
            return Ok(Check::Any(any));
        }
    }
}

fn operand(words: &mut Words, depth: usize) -> Result<Check, String> {
    if depth > MAX_DEPTH {
        return Err(format!("it is nested more than {MAX_DEPTH} levels deep"));
    }
    if take(words, "not") {
        return Ok(Check::Not(operand(words, depth + 1)?.into()));
    }
    if take(words, "(") {
        let inner = alternatives(words, depth + 1)?;
        return if take(words, ")") { Ok(inner) } else { Err("a ')' is missing".into()) };
    }
    check(words.next().ok_or("it ends where a check should be")?)
}

pub(crate) fn check(word: &str) -> Result<Check, String> {
    Ok(match word.split_once(':') {
        None if word == "@" => Check::All(Vec::new()),
        None if word == "!" => Check::Any(Vec::new()),
        None => return Err(format!("'{word}' is not a check like role:member")),
        Some(("rule", name)) => Check::Rule(name.into()),
        Some(("role", name)) => Check::Role(template(name)?),
        Some(("field", test)) => {
            field(test).ok_or(format!("'{word}' is not a valid field check"))?
        }
        Some(("http" | "https", _)) => return Err("trefoil asks no other server".into()),
        Some((left, right)) => match literal(left) {
            Some(text) => Check::Literal(text.into(), template(right)?),
            None => {
                Check::Credential(left.split('.').map(String::from).collect(), template(right)?)
            }
        },
    })
}

fn literal(text: &str) -> Option<&str> {
    let quoted = |mark| text.strip_prefix(mark)?.strip_suffix(mark);
    let is_number = text.parse::<i64>().is_ok_and(|number| number.to_string() == text);
    let bare = (is_number || matches!(text, "True" | "False" | "None")).then_some(text);
    quoted('\'').or(quoted('"')).or(bare)
}

fn template(text: &str) -> Result<Template, String> {
    let mut parts = text.split('%');
    let start = parts.next().unwrap_or_default().into();
    let key = |part: &str| {
        let (key, after) = part.strip_prefix('(')?.split_once(")s")?;
        Some((key.into(), after.into()))
    };
    let rest = parts.map(key).collect::<Option<_>>();
    Ok(Template { start, rest: rest.ok_or(format!("in '{text}', a % must start a %(key)s"))? })
}

/// `collection:attribute=value`, where a value that starts with `~` is a pattern.
fn field(test: &str) -> Option<Check> {
    let (name, value) = test.split_once(':')?.1.split_once('=')?;
    let pattern = match value.strip_prefix('~') {
        Some(pattern) => format!("^(?:{pattern})"),
        None if matches!(&*value.to_lowercase(), "true" | "false") => format!("(?i)^{value}$"),
        None => format!("^{}$", regex::escape(value)),
    };
    Some(Check::Field(name.into(), Regex::new(&pattern).ok()?))
}
