//! Questions to a person at a terminal.

use std::io::{self, IsTerminal};

use console::Term;
use secrecy::SecretString;

use crate::failure::Result;
use crate::{Exit, Failure, printable};

pub(crate) fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// An empty answer stands for `default`.
pub(crate) fn ask(question: &str, default: &str) -> Result<String> {
    eprint!("{} ", printable(&format!("{question} [{default}]")));
    let mut answer = String::new();
    match io::stdin().read_line(&mut answer) {
        Ok(1..) => Ok(Some(answer.trim()).filter(|it| !it.is_empty()).unwrap_or(default).into()),
        _ => Err(Failure::new(Exit::Failed, "the question was not answered")),
    }
}

pub(crate) fn confirm(question: &str) -> Result<bool> {
    loop {
        match &*ask(question, "yes")?.to_lowercase() {
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => eprintln!("Answer yes or no."),
        }
    }
}

/// Is not echoed. None if nobody is there to ask.
pub(crate) fn secret(question: &str) -> Option<SecretString> {
    is_attended().then(|| eprint!("{}", printable(question)))?;
    Term::stderr().read_secure_line().ok().filter(|it| !it.is_empty()).map(Into::into)
}
