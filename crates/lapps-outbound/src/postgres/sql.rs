//! What the words of a statement show about it. In doubt, the answer is no.

/// They may stand before a parenthesis in a statement that only reads.
const HARMLESS: [&str; 34] = [
    "all",
    "and",
    "any",
    "array_agg",
    "as",
    "avg",
    "by",
    "cast",
    "coalesce",
    "count",
    "date_trunc",
    "exists",
    "filter",
    "from",
    "greatest",
    "in",
    "join",
    "json_agg",
    "jsonb_agg",
    "least",
    "length",
    "lower",
    "max",
    "min",
    "not",
    "now",
    "nullif",
    "on",
    "or",
    "over",
    "sum",
    "upper",
    "using",
    "where",
];

/// Whether it only reads and takes no lock on a row, so that running it twice does no harm.
pub fn is_plain_select(sql: &str) -> bool {
    let is_plain = |(word, is_call): (String, bool)| match word.as_str() {
        "for" | "into" => false,
        word => !is_call || word == "select" || HARMLESS.contains(&word),
    };
    let hides_a_call =
        ["--", "/*", "\"("].iter().any(|it| sql.split_whitespace().collect::<String>().contains(it));
    words(sql).next().is_some_and(|(first, _)| first == "select") && !hides_a_call && words(sql).all(is_plain)
}

/// Whether it means the same whenever it is parsed. The server reads a literal such as 'now' at that time.
pub fn is_timeless(sql: &str) -> bool {
    words(sql)
        .all(|(word, is_call)| is_call || !["now", "today", "tomorrow", "yesterday"].contains(&word.as_str()))
}

/// In lower case, each with whether a parenthesis follows it.
fn words(sql: &str) -> impl Iterator<Item = (String, bool)> {
    let is_part = |it: char| it.is_alphanumeric() || it == '_' || !it.is_ascii();
    let mut rest = sql;
    std::iter::from_fn(move || {
        let start = rest.trim_start_matches(|it| !is_part(it));
        rest = start.trim_start_matches(is_part);
        let word = &start[..start.len() - rest.len()];
        (!word.is_empty()).then(|| (word.to_ascii_lowercase(), rest.trim_start().starts_with('(')))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_select_without_effects_is_plain() {
        for (sql, is_plain) in [
            ("select id, \"Name\" from users where id = $1", true),
            (" SELECT count(*) FROM t WHERE a IN ($1, $2) AND (b > now() OR c = ANY ($3))", true),
            ("select bump($1)", false),
            ("select pg_notify ($1, $2)", false),
            ("select \"count\" ($1)", false),
            ("select bump/* */($1)", false),
            ("select * from jobs where id = $1 for update", false),
            ("select * into copy from t where id = $1", false),
            ("with gone as (delete from t where id = $1 returning *) select * from gone", false),
            ("update t set a = $1", false),
        ] {
            assert_eq!(is_plain_select(sql), is_plain, "{sql}");
        }
    }

    #[test]
    fn a_literal_time_is_found() {
        assert!(is_timeless("select now(), known, now_playing from t where a = $1"));
        assert!(
            !["select 'now'", "select 'Today 12:00'::timestamp", "select $$ yesterday $$"]
                .into_iter()
                .any(is_timeless)
        );
    }
}
