//! Interrupts a worker's thread by a signal, now or by its CPU time.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Once;
use std::time::Duration;
use std::{io, mem, ptr};

thread_local! {
    /// What the signal does on this thread. It must do only what a signal handler may.
    pub static ON_SIGNAL: Cell<fn()> = const { Cell::new(|| {}) };
}

/// Reaches a thread from another, by ids that the kernel checks, so it may outlive the thread.
pub struct Interrupter {
    thread: libc::pid_t,
    clock: libc::clockid_t,
}

/// It fires until it is dropped.
pub struct CpuTimer(libc::timer_t);

// SAFETY: it is only the kernel's name for a timer of the whole process.
unsafe impl Send for CpuTimer {}

impl Interrupter {
    pub fn for_this_thread() -> Self {
        extern "C" fn on_signal(_: c_int) {
            ON_SIGNAL.get()();
        }

        static HANDLER: Once = Once::new();
        let mut clock = 0;
        // SAFETY: zeroes are a valid `sigaction`, and the handler does only what a signal handler may.
        unsafe {
            HANDLER.call_once(|| {
                let mut action: libc::sigaction = mem::zeroed();
                (action.sa_sigaction, action.sa_flags) = (on_signal as *const () as usize, libc::SA_RESTART);
                libc::sigaction(Self::signal(), &action, ptr::null_mut());
            });
            libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock);
            Self { thread: libc::gettid(), clock }
        }
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes only `time`.
        let status = unsafe { libc::clock_gettime(self.clock, &mut time) };
        (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// At worst it reaches another of our threads, whose hook then finds nothing to do.
    pub fn interrupt(&self) {
        // SAFETY: the call takes only numbers, and the signal has a handler.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.thread, Self::signal()) };
    }

    /// Each time that the thread has computed for so long.
    pub fn interrupt_every(&self, interval: Duration) -> io::Result<CpuTimer> {
        let check = |status| if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
        let span =
            libc::timespec { tv_sec: interval.as_secs() as _, tv_nsec: interval.subsec_nanos().into() };
        // SAFETY: zeroes are a valid `sigevent`, the calls write only `id`, and the signal has a handler.
        unsafe {
            let (mut event, mut id): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, Self::signal());
            event.sigev_notify_thread_id = self.thread;
            check(libc::timer_create(self.clock, &mut event, &mut id))?;
            let (timer, times) = (CpuTimer(id), libc::itimerspec { it_interval: span, it_value: span });
            check(libc::timer_settime(timer.0, 0, &times, ptr::null_mut())).map(|()| timer)
        }
    }

    /// One that C modules are unlikely to use.
    fn signal() -> c_int {
        libc::SIGRTMIN() + 5
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and nothing else has its id.
        unsafe { libc::timer_delete(self.0) };
    }
}
