//! The law of one coefficient, as increasing pieces on each of which it is uniform.
//!
//! A sampler moves a *position*, whose whole part is the piece and whose fraction is the place
//! within it. An atom is a piece of no width, so it needs no move of its own.

pub struct Prior {
    /// The low end, the width and the log mass of each piece.
    pieces: Vec<[f64; 3]>,
}

impl Prior {
    /// `pieces` has shape (pieces, 3).
    pub fn new(pieces: &[f64]) -> Self {
        Self {
            pieces: pieces.as_chunks().0.to_vec(),
        }
    }

    /// Positions run from 0 to this.
    pub fn length(&self) -> f64 {
        self.pieces.len() as f64
    }

    /// The value at a position, and the log density of the position.
    #[inline]
    pub fn at(&self, position: f64) -> (f64, f64) {
        let piece = (position as usize).min(self.pieces.len() - 1);
        let [low, width, log_mass] = self.pieces[piece];
        (low + (position - piece as f64) * width, log_mass)
    }

    /// The position of a value and the log density of the value, under a law without atoms.
    pub fn locate(&self, value: f64) -> (f64, f64) {
        let piece = self.pieces[1..].partition_point(|piece| piece[0] <= value);
        let [low, width, log_mass] = self.pieces[piece];
        let fraction = (value - low) / width;
        if (0.0..=1.0).contains(&fraction) {
            (piece as f64 + fraction, log_mass - width.ln())
        } else {
            (piece as f64, f64::NEG_INFINITY)
        }
    }

    /// The ends of the support.
    pub fn support(&self) -> (f64, f64) {
        (self.pieces[0][0], self.at(self.length()).0)
    }
}
