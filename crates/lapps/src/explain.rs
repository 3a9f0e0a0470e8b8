//! Puts the runtime's errors into words for the operator.

use lapps_lua::{Doubt, Failure, Fault, Style, Warning};
use lapps_runtime::{Cause, Error};

use crate::diagnostic::{Diagnostic, Place};

const SYNTAX_HELP: &str = "correct this line; the language is Lua 5.1, saved as UTF-8";
const ENCODING_HELP: &str = "use the Lua source, saved as UTF-8";

pub fn not_compiled(failure: Failure) -> Box<Diagnostic> {
    let help = if failure.fault == Fault::Encoding { ENCODING_HELP } else { SYNTAX_HELP };
    describe(&failure, "it does not compile").help(help).into()
}

pub fn error(Error { name, cause }: &Error) -> Diagnostic {
    match cause {
        Cause::NoReactor(backend, error) => {
            Diagnostic::error(format!("cannot set up {backend} for `{name}`: {error}"))
                .help("raise the limits on open files and locked memory, or use `--io epoll`")
        }
        Cause::ServiceNotStarted(style, failure) => not_started(name, *style, failure),
        Cause::Callback(callback, failure) => {
            describe(failure, &format!("in {callback} of service `{name}`"))
        }
        Cause::NotLoaded(failure) => not_loaded(failure, &format!("the application `{name}` does not load")),
        Cause::NotReloaded(failure) => {
            not_loaded(failure, &format!("`{name}` is not reloaded, and its old code is still serving"))
        }
        Cause::Handler(activity, failure) => describe(failure, &format!("in {activity} of `{name}`")),
        Cause::Request(id, activity, failure) => {
            describe(failure, &format!("in the request {id}, in {activity} of `{name}`"))
        }
    }
}

/// The same words each time that an error repeats.
pub fn in_general(whole: &Error) -> Diagnostic {
    match &whole.cause {
        Cause::Request(_, activity, failure) => {
            describe(failure, &format!("in {activity} of `{}`", whole.name))
        }
        _ => error(whole),
    }
}

pub fn warning(Warning { doubt, file, line }: Warning) -> Diagnostic {
    let diagnostic = match doubt {
        Doubt::NotUtf8(byte) => Diagnostic::warning(format!(
            "the byte 0x{byte:02X} is not UTF-8, so text from this file would be garbled, or fail in JSON"
        ))
        .help(format!("save the file as UTF-8; if this very byte is meant, write it as \\x{byte:02X}")),
        Doubt::Misspelt { name, callback } => {
            Diagnostic::warning(format!("`{name}` is not a callback, so the server never calls it"))
                .help(format!("did you mean `{callback}`?"))
        }
    };
    diagnostic.at(Place { file, line, column: None })
}

fn not_started(service: &str, style: Style, failure: &Failure) -> Diagnostic {
    let help = match failure.fault {
        Fault::Missing => format!("create this file, or remove `{service}` from lapps.json"),
        Fault::Syntax => SYNTAX_HELP.into(),
        Fault::Encoding => ENCODING_HELP.into(),
        Fault::Name => "rename the service, its folder and its file; `request_target` can stay".into(),
        Fault::Shape if style == Style::Standalone => {
            "end the file with `return { init = function() end, run = function() end }`".into()
        }
        Fault::Shape => {
            "end the file with `return { onMessage = function(handler, opcode, message) end }`".into()
        }
        Fault::Raised => "correct the code at this place, or provide what it needs".into(),
    };
    describe(failure, &format!("service `{service}` does not start")).help(help)
}

fn not_loaded(failure: &Failure, context: &str) -> Diagnostic {
    let diagnostic = describe(failure, context);
    // The error's own remedy is the better one.
    if failure.message.contains("\nhelp: ") { diagnostic } else { diagnostic.help(application_help(failure)) }
}

fn application_help(failure: &Failure) -> &'static str {
    match failure.fault {
        Fault::Missing => "create this file, and let this user read it",
        Fault::Syntax => SYNTAX_HELP,
        Fault::Shape => {
            r#"begin with: local app = require "lapps"; app.get("/", function() return "Hello" end)"#
        }
        Fault::Encoding => ENCODING_HELP,
        Fault::Raised | Fault::Name => "correct the code at this place, or provide what it needs",
    }
}

fn describe(failure: &Failure, context: &str) -> Diagnostic {
    let Failure { message, file, line, traceback, .. } = failure;
    let traceback = traceback.as_ref().map(|text| format!("\n{text}")).unwrap_or_default();
    let mut diagnostic = Diagnostic::error(format!("{message}\nnote: {context}{traceback}"));
    diagnostic.place = file.clone().map(|file| Place { file, line: *line, column: None });
    diagnostic
}
