//! History: its files through the library, and the whole of it through the binary.

mod faults;
mod floods;
mod format;
mod format1;
mod limits;
mod model;
mod ranking;
mod rules_in_force;
mod serving;
mod unasked;
