//! Many short lists of numbers in one allocation.

pub struct Runs {
    numbers: Vec<u32>,
    /// Where each run starts in `numbers`, and then where the last ends.
    starts: Vec<u32>,
}

impl Default for Runs {
    fn default() -> Runs {
        Runs::with_capacity(0, 0)
    }
}

impl Runs {
    pub fn with_capacity(runs: usize, numbers: usize) -> Runs {
        let mut starts = Vec::with_capacity(runs + 1);
        starts.push(0);
        Runs { numbers: Vec::with_capacity(numbers), starts }
    }

    /// `len` runs, from (run, number) in any order of the runs. A run's numbers keep their order.
    pub fn grouped(len: usize, entries: impl Iterator<Item = (u32, u32)> + Clone) -> Runs {
        let mut starts = vec![0u32; len + 1];
        entries.clone().for_each(|(run, _)| starts[run as usize + 1] += 1);
        // Each place now gets the start of the run before it, which moves up to that run's end as it is filled.
        let mut total = 0;
        for start in &mut starts {
            total += std::mem::replace(start, total);
        }
        let mut numbers = vec![0; total as usize];
        entries.for_each(|(run, number)| {
            let next = &mut starts[run as usize + 1];
            numbers[*next as usize] = number;
            *next += 1;
        });
        Runs { numbers, starts }
    }

    pub fn push(&mut self, run: impl IntoIterator<Item = u32>) {
        self.numbers.extend(run);
        self.starts.push(self.numbers.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The length of all runs together.
    pub fn total(&self) -> usize {
        self.numbers.len()
    }

    pub fn get(&self, run: u32) -> &[u32] {
        &self.numbers[self.starts[run as usize] as usize..self.starts[run as usize + 1] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> + Clone {
        self.starts.windows(2).map(|ends| &self.numbers[ends[0] as usize..ends[1] as usize])
    }

    pub fn renumber(&mut self, new_numbers: &[u32]) {
        for number in &mut self.numbers {
            *number = new_numbers[*number as usize];
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.numbers.shrink_to_fit();
        self.starts.shrink_to_fit();
    }

    /// Without spare capacity.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.numbers) + size_of_val(&*self.starts)
    }
}
