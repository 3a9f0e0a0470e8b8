//! What a developer works with: `lapps new`, `lapps test`, completions, logs, the definitions and the manual.

mod completions;
mod logs;
mod manual;
mod new;
mod shootout;
mod test_command;
