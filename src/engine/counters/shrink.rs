//! Lets a map give memory back.

use foldhash::HashMap;

/// Gives back the room that a burst took, but not so much that the map must grow again at once.
pub fn shrink<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>) {
    if map.capacity() > 4 * map.len() {
        map.shrink_to(2 * map.len());
    }
}
