//! A library for `LD_PRELOAD` that gives a process the clocks and the disk faults in the file that
//! `SIMULATION_FILE` names. `mod.rs` compiles it, and writes that file.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::os::fd::AsRawFd;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

#[repr(C)]
struct Simulation {
    wall_seconds: AtomicI64,
    monotonic_seconds: AtomicI64,
    /// A `Disk` of `mod.rs`.
    disk: AtomicI64,
}

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Time {
    seconds: c_long,
    nanoseconds: c_long,
}

const CLOCK_REALTIME: c_int = 0;
const CLOCK_MONOTONIC: c_int = 1;
const SYS_FUTEX: c_long = if cfg!(target_arch = "x86_64") { 202 } else { 98 };
const FUTEX_WAIT_BITSET: c_long = 9;
const ENOSPC: c_int = 28;
const ETIMEDOUT: c_int = 110;
const DISK_STALLED: i64 = 1;
const DISK_FULL: i64 = 2;

/// A wait with a time-out wakes this often, to see whether the clock has jumped past its end.
const LONGEST_WAIT_MS: c_int = 20;

unsafe extern "C" {
    fn dlsym(library: *const c_void, name: *const c_char) -> *const c_void;
    fn mmap(
        at: *const c_void,
        bytes: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        from: i64,
    ) -> *const Simulation;
    safe fn __errno_location() -> &'static mut c_int;
}

static SIMULATION: LazyLock<&Simulation> = LazyLock::new(|| {
    const PROT_READ: c_int = 1;
    const MAP_SHARED: c_int = 1;
    let file = std::fs::File::open(std::env::var_os("SIMULATION_FILE").unwrap()).unwrap();
    unsafe { &*mmap(std::ptr::null(), size_of::<Simulation>(), PROT_READ, MAP_SHARED, file.as_raw_fd(), 0) }
});

/// The C library's own functions.
struct Real {
    clock_gettime: extern "C" fn(c_int, &mut Time) -> c_int,
    epoll_wait: extern "C" fn(c_int, *mut c_void, c_int, c_int) -> c_int,
    syscall: unsafe extern "C" fn(c_long, ...) -> c_long,
    write: extern "C" fn(c_int, *const c_void, usize) -> isize,
}

static REAL: LazyLock<Real> = LazyLock::new(|| unsafe {
    Real {
        clock_gettime: look_up(c"clock_gettime"),
        epoll_wait: look_up(c"epoll_wait"),
        syscall: look_up(c"syscall"),
        write: look_up(c"write"),
    }
});

/// Runs before `main`. Later, a signal handler may call `write`, and must not meet a lock.
#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = {
    extern "C" fn start() {
        LazyLock::force(&REAL);
        LazyLock::force(&SIMULATION);
    }
    start
};

unsafe fn look_up<Function>(name: &CStr) -> Function {
    const NEXT_LIBRARY: *const c_void = usize::MAX as _;
    unsafe { std::mem::transmute_copy(&dlsym(NEXT_LIBRARY, name.as_ptr())) }
}

#[unsafe(no_mangle)]
pub extern "C" fn clock_gettime(clock: c_int, time: &mut Time) -> c_int {
    let status = (REAL.clock_gettime)(clock, time);
    time.seconds += match clock {
        CLOCK_REALTIME => SIMULATION.wall_seconds.load(SeqCst),
        CLOCK_MONOTONIC => SIMULATION.monotonic_seconds.load(SeqCst),
        _ => 0,
    };
    status
}

/// Tokio's timers wait here.
#[unsafe(no_mangle)]
pub extern "C" fn epoll_wait(poll: c_int, events: *mut c_void, most: c_int, timeout_ms: c_int) -> c_int {
    (REAL.epoll_wait)(poll, events, most, timeout_ms.min(LONGEST_WAIT_MS))
}

/// The standard library's locks and channels wait here, until a time on the monotonic clock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn syscall(
    number: c_long,
    address: c_long,
    operation: c_long,
    value: c_long,
    until: *const Time,
    fifth: c_long,
    sixth: c_long,
) -> c_long {
    if number != SYS_FUTEX || operation & 0x7f != FUTEX_WAIT_BITSET || until.is_null() {
        return unsafe { (REAL.syscall)(number, address, operation, value, until, fifth, sixth) };
    }
    loop {
        let mut soon = Time::default();
        (REAL.clock_gettime)(CLOCK_MONOTONIC, &mut soon);
        soon.nanoseconds += c_long::from(LONGEST_WAIT_MS) * 1_000_000;
        soon.seconds += soon.nanoseconds / 1_000_000_000;
        soon.nanoseconds %= 1_000_000_000;
        let mut end = unsafe { *until };
        end.seconds = (end.seconds - SIMULATION.monotonic_seconds.load(SeqCst)).max(0);

        let wake = if end < soon { end } else { soon };
        let result =
            unsafe { (REAL.syscall)(number, address, operation, value, &raw const wake, fifth, sixth) };
        if wake == end || result != -1 || *__errno_location() != ETIMEDOUT {
            return result;
        }
    }
}

/// Waits while the disk is stalled, and then says whether it is full. Only history's files meet a fault.
fn is_full(file: c_int) -> bool {
    let disk = || SIMULATION.disk.load(SeqCst);
    let is_history = || {
        let path = std::fs::read_link(format!("/proc/self/fd/{file}")).unwrap_or_default();
        path.iter().any(|part| part == "history")
    };
    if disk() == 0 || !is_history() {
        return false;
    }
    while disk() == DISK_STALLED {
        std::thread::sleep(Duration::from_millis(5));
    }
    disk() == DISK_FULL
}

#[unsafe(no_mangle)]
pub extern "C" fn write(file: c_int, bytes: *const c_void, length: usize) -> isize {
    if is_full(file) {
        *__errno_location() = ENOSPC;
        return -1;
    }
    (REAL.write)(file, bytes, length)
}

/// No test cuts the power, so nothing need reach the real disk.
#[unsafe(no_mangle)]
pub extern "C" fn fsync(file: c_int) -> c_int {
    if is_full(file) {
        *__errno_location() = ENOSPC;
        return -1;
    }
    0
}
