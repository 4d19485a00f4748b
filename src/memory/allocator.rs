//! Makes glibc's allocator give freed memory back to the system. With any other, this does nothing.

/// Hands the free pages of all heaps back. It takes some milliseconds for each 100 MiB of heap.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, locks each heap itself, and touches only free chunks.
    #[expect(unsafe_code)]
    unsafe {
        libc::malloc_trim(0);
    }
}
