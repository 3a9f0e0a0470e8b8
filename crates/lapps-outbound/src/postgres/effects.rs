//! What SQL will do to its session, read before it is sent. Behind a pooler, the server's answer would tell too late.

use crate::sql::text::{Dialect, tokens};

/// A statement that starts with one of these leaves something in the session. A `DO` block may.
const LASTING_COMMANDS: [&str; 6] = ["declare", "discard", "do", "listen", "prepare", "reset"];

const LASTING_FUNCTIONS: [&str; 4] =
    ["pg_advisory_lock", "pg_advisory_lock_shared", "pg_try_advisory_lock", "pg_try_advisory_lock_shared"];

#[derive(Debug, PartialEq)]
pub struct Effects {
    pub may_leave_state: bool,
    /// If all of it succeeds.
    pub ends_in_transaction: bool,
}

impl Effects {
    pub fn of(sql: &str, is_in_transaction: bool) -> Self {
        let mut effects = Self { may_leave_state: false, ends_in_transaction: is_in_transaction };
        let (tokens, mut is_in_body) = (tokens(sql, Dialect::Postgres).collect::<Vec<_>>(), false);
        for statement in tokens.split(|it| *it == ";") {
            effects.may_leave_state |= may_leave_state(statement);
            let has = |words: &[&str]| statement.windows(words.len()).any(|it| starts_with(it, words));
            if is_in_body || has(&["begin", "atomic"]) {
                // The semicolons and the END of a function's body end nothing.
                is_in_body = !starts_with(statement, &["end"]);
            } else if is_among(statement.first(), &["begin", "start"]) {
                effects.ends_in_transaction = true;
            } else if is_among(statement.first(), &["commit", "end", "rollback", "abort"]) {
                effects.ends_in_transaction &= has(&["to"]) || has(&["and", "chain"]);
            } else if starts_with(statement, &["prepare", "transaction"]) {
                effects.ends_in_transaction = false;
            }
        }
        effects
    }
}

fn may_leave_state(statement: &[&str]) -> bool {
    let is_lasting_set = starts_with(statement, &["set"])
        && (!is_among(statement.get(1), &["local", "transaction", "constraints"])
            || statement.get(2) == Some(&"."));
    let is_lasting_at = |place: usize| match &statement[place..] {
        [name, "(", arguments @ ..] if is_name(name, &["set_config"]) => !ends_with_true(arguments),
        [name, "(", ..] => is_name(name, &LASTING_FUNCTIONS),
        [name, word, ..] if is_name(name, &["pg_settings"]) => is_among(Some(word), &["set"]),
        [before, word, ..] if is_among(Some(word), &["temp", "temporary", "pg_temp"]) => {
            is_among(Some(before), &["create", "replace", "local", "global", "into", "table"])
                && !statement.windows(3).any(|it| starts_with(it, &["on", "commit", "drop"]))
        }
        _ => false,
    };
    is_lasting_set
        || is_among(statement.first(), &LASTING_COMMANDS)
        || (0..statement.len()).any(is_lasting_at)
}

/// Whether that is the last argument before the closing parenthesis.
fn ends_with_true(arguments: &[&str]) -> bool {
    let mut depth = 1;
    let end = arguments.iter().position(|it| {
        depth += i32::from(*it == "(") - i32::from(*it == ")");
        depth == 0
    });
    matches!(&arguments[..end.unwrap_or(0)], [.., ",", last] if is_among(Some(last), &["true", "'true'", "'t'", "'on'"]))
}

fn starts_with(tokens: &[&str], words: &[&str]) -> bool {
    tokens.len() >= words.len()
        && tokens.iter().zip(words).all(|(token, word)| token.eq_ignore_ascii_case(word))
}

fn is_name(token: &str, names: &[&str]) -> bool {
    is_among(Some(&token.trim_matches('"')), names)
}

fn is_among(token: Option<&&str>, words: &[&str]) -> bool {
    token.is_some_and(|token| words.iter().any(|word| token.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_that_outlasts_a_transaction_is_found() {
        for (sql, expected) in [
            ("SET ROLE a", true),
            ("/* a /* b */ ' */ set role a", true),
            ("select 'é', $1; -- it's\n Set session x = 1", true),
            (r"select e'a''\'', '\', $x$ $$ $x$, a$b$; set x = 1", true),
            ("set local.x = 1", true),
            ("select pg_catalog.set_config('a', f(1, true), false)", true),
            ("select set_config('a', 'b', $1)", true),
            ("select pg_advisory_lock (1)", true),
            ("create temp table t ()", true),
            (r#"select "set_config"('a', 'b', false)"#, true),
            ("update pg_catalog.pg_settings set setting = '1' where name = 'a'", true),
            (
                "create temp table t () on commit drop; select set_config('a', 'b', 't'); table pg_settings",
                false,
            ),
            ("do $$ begin set role a; end $$", true),
            ("set local role a; set transaction read only; set constraints all deferred", false),
            ("select set_config('a', f($1), TRUE), pg_advisory_xact_lock(1), temp from t", false),
            ("insert into t values (1) on conflict (a) do update set a = 2", false),
            (r#"select '; set a', "; set a", $$; set a$$, E'\'; set a' -- ; set a"#, false),
        ] {
            assert_eq!(Effects::of(sql, false).may_leave_state, expected, "{sql}");
            // SQL that is cut short is the server's to refuse.
            sql.char_indices().for_each(|(end, _)| _ = Effects::of(&sql[..end], false));
        }
    }

    #[test]
    fn the_end_of_a_transaction_is_found() {
        for (sql, expected) in [
            ("COMMIT", false),
            ("select 1; end;", false),
            ("rollback and no chain", false),
            ("commit and chain", true),
            ("commit; begin", true),
            ("ROLLBACK TO lapps; RELEASE lapps", true),
            ("do $$ begin null; end $$", true),
            ("create function f() returns int begin atomic select 1; end", true),
            ("create function f() returns int begin atomic select 1; end; abort", false),
        ] {
            assert_eq!(Effects::of(sql, true).ends_in_transaction, expected, "{sql}");
        }
    }
}
