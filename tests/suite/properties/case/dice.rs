//! Random choices, from a seed or from a fuzzer's bytes.

pub struct Dice<'a> {
    /// Used first, one byte a choice, so that a small change to them is a small change to the case.
    script: &'a [u8],
    rng: fastrand::Rng,
}

impl<'a> Dice<'a> {
    pub fn new(seed: u64, script: &'a [u8]) -> Self {
        Dice { script, rng: fastrand::Rng::with_seed(seed) }
    }

    /// `end` is at most 256.
    pub fn below(&mut self, end: usize) -> usize {
        self.script.split_off_first().map_or_else(|| self.rng.usize(..end), |byte| usize::from(*byte) % end)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// For the many choices that matter little, which would use a script up.
    pub fn fork(&mut self) -> Dice<'static> {
        Dice::new(self.rng.u64(..) ^ self.below(256) as u64, &[])
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        self.rng.shuffle(items);
    }
}
