//! The crate `branchstat_cell`, which every cell links: the store of variables, and the catching of
//! panics and errors. It is compiled from this text by the rustc that compiles the cells.
//!
//! Its reports are lists of words, which `session/trace.rs` reads.

use std::any::{Any, type_name};
use std::cell::{Cell as Flag, RefCell};
use std::collections::HashMap;
use std::fmt::{Arguments, Display};
use std::io::Write;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::{Mutex, OnceLock, PoisonError};

type Store = RefCell<HashMap<&'static str, Box<dyn Any>>>;

/// What the cells' process provides, as laid out in `runtime.rs`.
#[repr(C)]
pub struct Host {
    /// It starts as null, and is the same for every cell.
    store: Flag<*const Store>,
    calls: Calls,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Calls {
    report: unsafe extern "C" fn(*const u8, usize),
    is_stopping: extern "C" fn() -> bool,
}

static CALLS: OnceLock<Calls> = OnceLock::new();
/// Where the latest panic was.
static PANICKED_AT: Mutex<Option<[String; 3]>> = Mutex::new(None);

fn report(words: &[&str]) {
    _ = std::io::stdout().flush();
    let words = Vec::from_iter(words.iter().map(|word| word.replace('\0', "\u{fffd}")));
    let text = words.join("\0");
    if let Some(calls) = CALLS.get() {
        // SAFETY: the host reads exactly these bytes, before it returns.
        unsafe { (calls.report)(text.as_ptr(), text.len()) }
    }
}

fn place(location: &Location) -> [String; 3] {
    let (line, column) = (location.line(), location.column());
    [location.file().into(), line.to_string(), column.to_string()]
}

fn panicked_at() -> std::sync::MutexGuard<'static, Option<[String; 3]>> {
    PANICKED_AT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A failure that has been reported. `?` turns any error into one.
pub struct Failed(());

impl<E: Display> From<E> for Failed {
    #[track_caller]
    fn from(error: E) -> Self {
        let [file, line, column] = &place(Location::caller());
        report(&["error", &format!("{error:#}"), file, line, column]);
        Self(())
    }
}

/// One run of a cell.
pub struct Cell {
    store: &'static Store,
    is_finished: Flag<bool>,
    kept: RefCell<Vec<String>>,
}

impl Cell {
    pub fn new(host: &'static Host) -> Self {
        CALLS.get_or_init(|| host.calls);
        if host.store.get().is_null() {
            host.store.set(Box::into_raw(Box::default()));
        }
        let own = std::thread::current().id();
        panic::set_hook(Box::new(move |panic| {
            *panicked_at() = panic.location().map(place);
            // Nobody may be waiting for another thread.
            if std::thread::current().id() != own {
                let cause = panic.payload_as_str().unwrap_or("no message");
                write_error(format_args!("A thread panicked: {cause}\n"));
            }
        }));
        Self {
            // SAFETY: the store is never freed, and only the thread that runs the cells uses it.
            store: unsafe { &*host.store.get() },
            is_finished: Flag::new(false),
            kept: RefCell::default(),
        }
    }

    pub fn has<T: Any>(&self, name: &str) -> bool {
        self.check(name, <dyn Any>::is::<T>)
    }

    fn check(&self, name: &str, is_right: fn(&dyn Any) -> bool) -> bool {
        let is_right = (self.store.borrow().get(name)).is_some_and(|value| is_right(&**value));
        if !is_right {
            report(&["mistyped", name]);
        }
        is_right
    }

    pub fn take<T: Any>(&self, name: &str) -> T {
        match self.remove(name).downcast() {
            Ok(value) => *value,
            Err(_) => unreachable!("its type was checked"),
        }
    }

    fn remove(&self, name: &str) -> Box<dyn Any> {
        self.store
            .borrow_mut()
            .remove(name)
            .expect("it was checked")
    }

    pub fn taken(&self) {
        report(&["taken"]);
    }

    pub fn keep<T: Any>(&self, binding: usize, name: &'static str, value: T) {
        self.insert(binding, name, type_name::<T>(), Box::new(value));
    }

    fn insert(&self, binding: usize, name: &'static str, kind: &str, value: Box<dyn Any>) {
        self.kept.borrow_mut().push(format!("{binding} {kind}"));
        self.store.borrow_mut().insert(name, value);
    }

    /// Whether to run this statement, which a stop prevents.
    pub fn begin(&self, statement: usize) -> bool {
        let is_stopping = CALLS.get().is_some_and(|calls| (calls.is_stopping)());
        match is_stopping {
            true => report(&["stopped"]),
            false => report(&["statement", &statement.to_string()]),
        }
        !is_stopping
    }

    pub fn go_on(&self, statement: usize) -> Result<(), Failed> {
        self.begin(statement).then_some(()).ok_or(Failed(()))
    }

    /// Whether the statements came to their end, with no panic, error or `return`.
    pub fn attempt(&self, statements: impl FnOnce() -> Result<(), Failed>) -> bool {
        self.catch(Box::new(statements))
    }

    fn catch(&self, statements: Box<dyn FnOnce() -> Result<(), Failed> + '_>) -> bool {
        *panicked_at() = None;
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(statements)) {
            let owned = payload.downcast_ref::<String>().map(String::as_str);
            let cause = owned.or(payload.downcast_ref::<&str>().copied());
            let [file, line, column] = &panicked_at().take().unwrap_or_default();
            report(&["panic", cause.unwrap_or("no message"), file, line, column]);
        }
        self.is_finished.take()
    }

    pub fn finish(&self) {
        self.is_finished.set(true);
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        report(&["kept", &self.kept.get_mut().join("\n")]);
    }
}

/// A cell's last value. Method lookup picks [`IsResult`] for it where it can.
pub struct Value<'a, T: ?Sized>(pub &'a T);

pub trait IsResult {
    fn announce(&self) -> Result<(), Failed>;
}

impl<T, E: Display> IsResult for Value<'_, Result<T, E>> {
    fn announce(&self) -> Result<(), Failed> {
        self.0.as_ref()?;
        report(&["value"]);
        Ok(())
    }
}

pub trait IsNoResult {
    fn announce(&self) -> Result<(), Failed> {
        report(&["value"]);
        Ok(())
    }
}

impl<T: ?Sized> IsNoResult for &Value<'_, T> {}

pub fn show_plainly<Reference>(text: String) {
    if type_name::<Reference>() != "&()" {
        report(&["plain", &text]);
    }
}

pub fn show_type<T: ?Sized>(_: &T) {
    report(&["value"]);
    show_plainly::<&T>(format!("<{}>", type_name::<T>()));
}

pub fn write_now(text: Arguments) {
    std::print!("{text}");
    _ = std::io::stdout().flush();
}

pub fn write_error(text: Arguments) {
    report(&["stderr", &text.to_string()]);
}

/// The standard `print!` holds back a line until it is whole.
#[macro_export]
macro_rules! print {
    ($($text:tt)*) => { $crate::write_now(::std::format_args!($($text)*)) };
}

/// Text on a second pipe could overtake the first, and a report cannot.
#[macro_export]
macro_rules! eprint {
    ($($text:tt)*) => { $crate::write_error(::std::format_args!($($text)*)) };
}

#[macro_export]
macro_rules! eprintln {
    () => { $crate::eprint!("\n") };
    ($($text:tt)*) => { $crate::eprint!("{}\n", ::std::format_args!($($text)*)) };
}
