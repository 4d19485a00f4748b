//! A library for `LD_PRELOAD` that sets a process's clocks ahead by as many seconds as the file named by
//! `CLOCK_OFFSET_FILE` has bytes. `mod.rs` compiles it.

use std::ffi::{c_char, c_int, c_long, c_void};
use std::sync::LazyLock;

#[repr(C)]
pub struct Time {
    seconds: c_long,
    nanoseconds: c_long,
}

type GetTime = unsafe extern "C" fn(c_int, *mut Time) -> c_int;

unsafe extern "C" {
    fn dlsym(library: *const c_void, name: *const c_char) -> GetTime;
}

const NEXT_LIBRARY: *const c_void = usize::MAX as _;
static REAL: LazyLock<GetTime> = LazyLock::new(|| unsafe { dlsym(NEXT_LIBRARY, c"clock_gettime".as_ptr()) });

#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, time: &mut Time) -> c_int {
    let offset = std::env::var_os("CLOCK_OFFSET_FILE").and_then(|path| std::fs::metadata(path).ok());
    let status = unsafe { REAL(clock, time) };
    time.seconds += offset.map_or(0, |file| file.len() as c_long);
    status
}
