//! The calls of `app.task`: who has a task, and when it is due.

use std::str::FromStr;

use croner::Cron;
use croner::errors::CronError;
use jiff::Timestamp;
use lapps_doc::Value;
use lapps_hub::Run;
use mlua::{BString, LuaString};

use super::binder::Binder;
use super::host::Host;

pub fn bind<H: Host>(binder: &Binder<H>) -> mlua::Result<()> {
    binder.add("take_task", |host, task: LuaString| host.take_task(&task.to_string_lossy()))?;
    binder.add("release_task", |host, task: LuaString| host.release_task(&task.to_string_lossy()))?;
    binder.add("task_term", |host, task: LuaString| host.hub().task_term(&task.to_string_lossy()))?;
    binder.add("next_task_term", |host, (task, known): (LuaString, Option<u64>)| {
        let change = host.hub().clone().next_task_term(task.to_string_lossy(), known);
        host.start(Box::pin(async move { Ok(change.await.map_or(Value::Null, Value::Unsigned)) }))
    })?;
    binder.add("note_run", |host, (task, time, is_due): (LuaString, u64, bool)| {
        let Run { epoch, covered } = host.note_run(&task.to_string_lossy(), time, is_due);
        [epoch as f64, covered as f64]
    })?;
    binder.add("note_run_at_broker", |host, (task, time, is_due): (LuaString, u64, bool)| {
        let run = host.hub().clone().note_run(task.to_string_lossy(), time, is_due);
        host.start(Box::pin(async move {
            let Run { epoch, covered } = run.await.map_err(|error| error.to_string())?;
            Value::array([epoch, covered].map(Value::Unsigned).into()).map_err(|error| error.to_string())
        }))
    })?;
    binder.add("next_due", |_, (cron, zone, after): (BString, Option<BString>, i64)| {
        next_due(&cron.to_string(), &zone.map_or("UTC".into(), |it| it.to_string()), after)
    })
}

/// Times are seconds since 1970.
fn next_due(cron: &str, zone: &str, after: i64) -> Result<i64, String> {
    let fault = |error| match error {
        CronError::TimeSearchLimitExceeded => format!("`cron` is {cron:?}, a time that never comes"),
        _ => {
            format!("`cron` is {cron:?}, but takes a minute, an hour, a day, a month and a weekday: {error}")
        }
    };
    let after = Timestamp::from_second(after).and_then(|time| time.in_tz(zone));
    let after =
        after.map_err(|_| format!("`zone` must be a name such as \"Europe/Berlin\", not {zone:?}"))?;
    let due = Cron::from_str(cron).map_err(fault)?.find_next_occurrence(&after, false).map_err(fault)?;
    Ok(due.timestamp().as_second())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daily_time_comes_once_on_the_days_that_the_clocks_change() {
        let cases = [
            ("2026-03-28T12:00Z", "2026-03-29T01:00Z"),
            ("2026-10-24T12:00Z", "2026-10-25T00:30Z"),
            ("2026-10-25T00:30Z", "2026-10-26T01:30Z"),
        ];
        for (after, due) in cases {
            let [after, due] = [after, due].map(|it| it.parse::<Timestamp>().unwrap().as_second());
            assert_eq!(next_due("30 2 * * *", "Europe/Berlin", after), Ok(due));
        }
    }
}
