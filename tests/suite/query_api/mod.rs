//! The query API of the real binary, on two hours of history and a stand-in for the store.

mod faults;
mod menus;
mod promise;
mod protocol;
mod routes;
mod store;
mod world;
