//! Makes glibc's allocator give freed memory back to the system. With any other, this does nothing.
//!
//! Tuned like this, it had a lower peak than mimalloc and jemalloc, for no more CPU.

/// Call it before any thread starts.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [
        // Left to itself this rises to 32 MiB, and freed tables then stay in the heap. It must be above the
        // HTTP client's buffers, or each of them is mapped anew, which doubles the CPU of a scrape.
        (libc::M_MMAP_THRESHOLD, 512 << 10),
        (libc::M_TRIM_THRESHOLD, 2 << 20),
        // What is freed in one heap is of no use to the others, and a commit runs on whichever thread is free.
        // Threads hardly wait for the one heap, since a steady read allocates next to nothing.
        (libc::M_ARENA_MAX, 1),
    ] {
        // SAFETY: it takes no pointer, and changes its settings under the allocator's own lock.
        #[expect(unsafe_code)]
        unsafe {
            libc::mallopt(setting, value);
        }
    }
}

/// Hands the free pages of the heap back. It takes some milliseconds for each 100 MiB of heap.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, locks the heap itself, and touches only free chunks.
    #[expect(unsafe_code)]
    unsafe {
        libc::malloc_trim(0);
    }
}
