//! Cuts SQL into tokens and statements. Neither database's library tells where a statement starts.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    Postgres,
    Sqlite,
}

/// Each from its first token to its last, without the semicolon, and with the number of bytes before it.
pub fn statements(sql: &str, dialect: Dialect) -> impl Iterator<Item = (usize, &str)> {
    let mut tokens = tokens(sql, dialect);
    let offset = |token: &str| token.as_ptr().addr() - sql.as_ptr().addr();
    std::iter::from_fn(move || {
        let first = tokens.find(|it| *it != ";")?;
        let (mut last, mut depth, mut is_in_body) = (first, i64::from(first == "("), false);
        for token in tokens.by_ref() {
            if token == ";" && depth <= 0 && !is_in_body {
                break;
            }
            depth += i64::from(token == "(") - i64::from(token == ")");
            // The body of a trigger or a function has statements of its own.
            let begins_body = match dialect {
                Dialect::Sqlite => is(token, &["trigger"]) && is(last, &["create", "temp", "temporary"]),
                Dialect::Postgres => is(token, &["atomic"]) && is(last, &["begin"]),
            };
            is_in_body |= begins_body && is(first, &["create"]);
            is_in_body &= !(is(token, &["end"]) && is(last, &[";", "atomic"]));
            last = token;
        }
        Some((offset(first), &sql[offset(first)..offset(last) + last.len()]))
    })
}

pub fn starts_with(sql: &str, dialect: Dialect, words: &[&str]) -> bool {
    tokens(sql, dialect).next().is_some_and(|first| is(first, words))
}

pub fn is(token: &str, words: &[&str]) -> bool {
    words.iter().any(|word| token.eq_ignore_ascii_case(word))
}

/// Words, quoted texts and single signs, without comments (section 4.1 of the PostgreSQL manual).
pub fn tokens(sql: &str, dialect: Dialect) -> impl Iterator<Item = &str> {
    let mut rest = sql;
    let all = std::iter::from_fn(move || {
        let start = rest.trim_ascii_start();
        let (token, after) = start.split_at(token_length(start, dialect).unwrap_or(start.len()));
        rest = after;
        (!token.is_empty()).then_some(token)
    });
    all.filter(|it| !it.starts_with("--") && !it.starts_with("/*"))
}

/// `None` if it goes on to the end.
fn token_length(text: &str, dialect: Dialect) -> Option<usize> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let bytes = text.as_bytes();
    let is_sqlite = dialect == Dialect::Sqlite;
    match bytes {
        [b'-', b'-', ..] if is_sqlite => text.find('\n'),
        [b'/', b'*', ..] if is_sqlite => Some(text[2..].find("*/")? + 4),
        [b'`', rest @ ..] if is_sqlite => Some(memchr::memchr(b'`', rest)? + 2),
        [b'[', ..] if is_sqlite => Some(text.find(']')? + 1),
        [b'-', b'-', ..] => text.find(['\n', '\r']),
        [b'/', b'*', ..] => comment_length(bytes),
        [b'e' | b'E', b'\'', ..] if !is_sqlite => escaped_string_length(bytes),
        // A doubled quote reads as two texts, which comes to the same.
        [quote @ (b'\'' | b'"'), rest @ ..] => Some(memchr::memchr(*quote, rest)? + 2),
        [b'$', rest @ ..] if !is_sqlite => match rest.iter().position(|it| !is_letter(it)) {
            Some(length) if rest[length] == b'$' => {
                let (tag, body) = text.split_at(length + 2);
                Some(body.find(tag)? + 2 * tag.len())
            }
            _ => Some(1),
        },
        [first, ..] if is_letter(first) => bytes.iter().position(|it| !is_letter(it) && *it != b'$'),
        _ => bytes.first().map(|_| 1),
    }
}

/// Comments nest.
fn comment_length(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut place) = (1, 2);
    while depth > 0 {
        (depth, place) = match bytes.get(place..place + 2)? {
            b"/*" => (depth + 1, place + 2),
            b"*/" => (depth - 1, place + 2),
            _ => (depth, place + 1),
        };
    }
    Some(place)
}

fn escaped_string_length(bytes: &[u8]) -> Option<usize> {
    let mut place = 2;
    loop {
        place += match bytes.get(place..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => 2,
            [b'\'', ..] => return Some(place + 1),
            _ => 1,
        };
    }
}
