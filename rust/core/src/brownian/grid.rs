//! Cells of time with edges (j / cells)². They crowd toward 0, as the zeros of a path do.

#[derive(Clone, Copy)]
pub struct Grid {
    pub cells: usize,
}

impl Grid {
    #[inline]
    pub fn edge(self, index: usize) -> f64 {
        (index * index) as f64 / (self.cells * self.cells) as f64
    }

    /// The right-closed cell that holds `u`.
    #[inline]
    pub fn cell(self, u: f64) -> usize {
        let scaled = u.sqrt() * self.cells as f64;
        let below = scaled as usize;
        below - usize::from(below > 0 && below as f64 == scaled)
    }
}
