//! Searching text whatever its letter case, alike on every database.

use std::collections::BTreeSet;

use sea_orm::ColumnTrait;
use sea_orm::sea_query::{Expr, ExprTrait, Func, LikeExpr};

/// More than any alphabet has. Each makes the statement one level deeper.
const MOST_LETTERS: usize = 64;

/// The engines lower only ASCII alike, so the statement replaces the other letters of `part` itself.
pub(super) fn contains(column: impl ColumnTrait, part: &str) -> Expr {
    let spellings = part.chars().flat_map(|letter| [letter, upper(letter)]);
    let final_sigma = part.chars().any(|letter| folded(letter) == 'σ').then_some('ς');
    let others = spellings.chain(final_sigma).filter(|&it| !it.is_ascii() && folded(it) != it);
    let replace = |text: Expr, letter: char| {
        let letters = [letter, folded(letter)].map(|it| Expr::value(it.to_string()));
        Func::cust("replace").arg(text).arg(letters[0].clone()).arg(letters[1].clone()).into()
    };
    let others = BTreeSet::from_iter(others).into_iter().take(MOST_LETTERS);
    let text = Func::lower(others.fold(column.into_expr(), replace));
    text.like(pattern("%", &String::from_iter(part.chars().map(folded))))
        .or(column.into_expr().like(pattern("%", part)))
}

/// For ids, whose start is what lists show. Fewer digits would match by chance.
pub(super) fn starts_with(column: impl ColumnTrait, start: &str) -> Expr {
    match start.len() {
        ..6 => column.eq(start),
        _ => Func::lower(column.into_expr()).like(pattern("", &start.to_ascii_lowercase())),
    }
}

fn pattern(before: &str, text: &str) -> LikeExpr {
    let plain = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
    LikeExpr::new(format!("{before}{plain}%")).escape('!')
}

fn folded(letter: char) -> char {
    lower(upper(letter))
}

/// A letter such as ß, whose other case is two letters, stays as it is.
fn upper(letter: char) -> char {
    only(letter.to_uppercase()).unwrap_or(letter)
}

fn lower(letter: char) -> char {
    only(letter.to_lowercase()).unwrap_or(letter)
}

fn only(mut letters: impl Iterator<Item = char>) -> Option<char> {
    letters.next().filter(|_| letters.next().is_none())
}
