//! `--config`: a TOML file whose keys are the agent's options.
//!
//! The file becomes further arguments, so that an option has one definition and one check.

use std::collections::BTreeSet;
use std::error::Error;
use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgAction, Command};
use toml::de::{DeTable, DeValue};
use trefoil_files::{NOT_TEXT, is_garbled, read_text};

/// The command line, followed by the options of its file that it does not give itself.
pub(crate) fn expand(program: &Command, mut line: Vec<OsString>) -> Result<Vec<OsString>, String> {
    let Some(path) = value_of(&line, "config") else { return Ok(line) };
    let name = Path::new(&path).display();
    let text = read_text(path.as_ref()).map_err(|cause| format!("cannot read {name}: {cause}"))?;
    let fault = |offset: usize, reason: &str| {
        let number = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        format!("line {number} of {name}: {reason}")
    };
    let table = DeTable::parse(&text)
        .map_err(|error| fault(error.span().map_or(0, |span| span.start), error.message()))?;

    // A subcommand takes what it needs from the same file.
    let command = line.get(1).and_then(|word| program.find_subcommand(word)).unwrap_or(program);
    let mut seen = BTreeSet::new();
    for (key, value) in table.get_ref() {
        let fault = |reason: &str| fault(key.span().start, &format!("{key}: {reason}"));
        let long = key.get_ref().to_lowercase().replace('_', "-");
        let option = option(program, &long).filter(|_| long != "config");
        let option = option.ok_or_else(|| fault("unknown key"))?;
        let words = words(option, &long, value.get_ref()).map_err(|reason| fault(&reason))?;
        if self::option(command, &long).is_some() && value_of(&line, &long).is_none() {
            line.extend(words.into_iter().map(OsString::from));
        }
        if !seen.insert(long) {
            return Err(fault("the key is set twice"));
        }
    }
    Ok(line)
}

fn option<'a>(command: &'a Command, long: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|option| option.get_long() == Some(long))
}

/// What follows `--long` or `--long=`, if the line has either.
fn value_of(line: &[OsString], long: &str) -> Option<OsString> {
    line.iter().enumerate().find_map(|(position, word)| {
        match word.to_str()?.strip_prefix("--")?.strip_prefix(long)? {
            "" => Some(line.get(position + 1).cloned().unwrap_or_default()),
            rest => rest.strip_prefix('=').map(OsString::from),
        }
    })
}

fn words(option: &Arg, long: &str, value: &DeValue<'_>) -> Result<Vec<String>, String> {
    let word = |value: &DeValue<'_>| match value {
        DeValue::String(text) => checked(option, long, text),
        DeValue::Integer(number) => checked(option, long, &number.to_string()),
        _ => Err("expected text or a whole number".into()),
    };
    match (option.get_action(), value) {
        (ArgAction::Append, DeValue::Array(items)) => {
            items.iter().map(|item| word(item.get_ref())).collect()
        }
        _ => Ok(vec![word(value)?]),
    }
}

/// Tries the value by itself, since a failure of the whole command line could name no line.
fn checked(option: &Arg, long: &str, text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("the value is empty".into());
    }
    if is_garbled(text) {
        return Err(NOT_TEXT.into());
    }
    let alone = Arg::new("value").value_parser(option.get_value_parser().clone());
    match Command::new("check").arg(alone).try_get_matches_from(["check", "--", text]) {
        Ok(_) => Ok(format!("--{long}={text}")),
        Err(error) => {
            let cause =
                error.source().map_or_else(|| error.kind().to_string(), ToString::to_string);
            Err(format!("{text:?}: {cause}"))
        }
    }
}
