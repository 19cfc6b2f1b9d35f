//! Functions on [0, 1] that are polynomials between shared breaks.

/// The most coefficients that one polynomial may have.
pub const MAX_ORDER: usize = 16;

/// `terms` functions. Each piece is right-closed, and has its own variable t from -1 to 1.
pub struct Basis<'a> {
    pub breaks: &'a [f64],
    /// The coefficients of the powers of t, of shape (pieces, order, terms).
    pub powers: &'a [f64],
    /// The integrals from 0 to each break, of shape (pieces + 1, terms).
    pub integrals: &'a [f64],
    pub order: usize,
    pub terms: usize,
}

impl Basis<'_> {
    fn piece(&self, u: f64) -> usize {
        self.breaks[1..self.breaks.len() - 1].partition_point(|&edge| edge < u)
    }

    fn rows(&self, piece: usize) -> impl Iterator<Item = &[f64]> {
        let size = self.order * self.terms;
        self.powers[piece * size..][..size].chunks_exact(self.terms)
    }

    fn integral(&self, edge: usize) -> &[f64] {
        &self.integrals[edge * self.terms..][..self.terms]
    }

    /// Adds `share` of the means over a span within one piece.
    #[inline(always)]
    fn add_means(&self, piece: usize, low: f64, high: f64, share: f64, out: &mut [f64]) {
        const INVERSES: [f64; MAX_ORDER] = {
            let (mut inverses, mut k) = ([0.0; MAX_ORDER], 0);
            while k < MAX_ORDER {
                inverses[k] = 1.0 / (k + 1) as f64;
                k += 1;
            }
            inverses
        };
        let start = self.breaks[piece];
        let scale = 2.0 / (self.breaks[piece + 1] - start);
        let (s, t) = ((low - start) * scale - 1.0, (high - start) * scale - 1.0);
        // The mean of the k-th power is Σ s^j t^(k-j) / (k + 1), which holds for a point too.
        let (mut power, mut sum) = (share, share);
        for (row, inverse) in self.rows(piece).zip(INVERSES) {
            let mean = sum * inverse;
            for (total, coefficient) in out.iter_mut().zip(row) {
                *total += mean * coefficient;
            }
            power *= s;
            sum = sum * t + power;
        }
    }

    /// The least v at which the density 1 + Σ `weights[d]` h_d has gathered the mass `q`.
    pub fn quantile(&self, weights: &[f64], q: f64) -> f64 {
        let combine = |row: &[f64]| row.iter().zip(weights).map(|(a, b)| a * b).sum::<f64>();
        let below = |edge: usize| self.breaks[edge] + combine(self.integral(edge));
        let (mut piece, mut after) = (0, self.breaks.len() - 1);
        while after - piece > 1 {
            let middle = piece.midpoint(after);
            *(if below(middle) < q {
                &mut piece
            } else {
                &mut after
            }) = middle;
        }
        let (start, end) = (self.breaks[piece], self.breaks[after]);
        let (before, through) = (below(piece), below(after));
        if q <= before || q >= through {
            return if q <= before { start } else { end };
        }
        let mut density = [0.0; MAX_ORDER];
        for (coefficient, row) in density.iter_mut().zip(self.rows(piece)) {
            *coefficient = combine(row);
        }
        density[0] += 1.0;
        let guess = (q - before) / (through - before);
        let mass = (q - before) / (end - start);
        start + (end - start) * invert(&density[..self.order], mass, guess)
    }
}

/// The x in [0, 1] at which the integral of a polynomial in t = 2x - 1 reaches `mass`.
fn invert(density: &[f64], mass: f64, guess: f64) -> f64 {
    let mut scaled = [0.0; MAX_ORDER];
    for (k, coefficient) in density.iter().enumerate() {
        scaled[k] = coefficient / (k + 1) as f64;
    }
    let (mut low, mut high, mut x) = (0.0, 1.0, guess);
    for _ in 0..100 {
        // The mean over [0, x] has no cancellation at small x, as the integral itself would.
        let t = 2.0 * x - 1.0;
        let (mut mean, mut height, mut sum, mut sign, mut power) = (0.0, 0.0, 1.0, 1.0, 1.0);
        for (coefficient, scaled) in density.iter().zip(scaled) {
            mean += scaled * sum;
            height += coefficient * power;
            (sign, power) = (-sign, power * t);
            sum = sum * t + sign;
        }
        let excess = mean * x - mass;
        *(if excess < 0.0 { &mut low } else { &mut high }) = x;
        let next = x - excess / height;
        if (next - x).abs() <= 1e-9 * x {
            return next.clamp(low, high);
        }
        x = if low < next && next < high {
            next
        } else {
            low.midpoint(high)
        };
    }
    x
}

/// The mean of each function over each span, into `out` of shape (spans, terms), which is 0.
#[multiversion::multiversion(targets = "simd")]
pub fn means(basis: &Basis, low: &[f64], high: &[f64], out: &mut [f64]) {
    for ((&low, &high), out) in low.iter().zip(high).zip(out.chunks_exact_mut(basis.terms)) {
        let last = basis.piece(high);
        if low >= basis.breaks[last] || low == high {
            basis.add_means(last, low, high, 1.0, out);
            continue;
        }
        let (first, scale) = (basis.piece(low), 1.0 / (high - low));
        let (left, right) = (basis.breaks[first + 1], basis.breaks[last]);
        let between = basis.integral(last).iter().zip(basis.integral(first + 1));
        for (total, (upto, before)) in out.iter_mut().zip(between) {
            *total = ((upto - before) * scale).clamp(-1.0, 1.0);
        }
        basis.add_means(first, low, left, (left - low) * scale, out);
        basis.add_means(last, right, high, (high - right) * scale, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 1 - 2u, cut at one half.
    const LINE: Basis = Basis {
        breaks: &[0.0, 0.5, 1.0],
        powers: &[0.5, -0.5, -0.5, -0.5],
        integrals: &[0.0, 0.25, 0.0],
        order: 2,
        terms: 1,
    };

    #[test]
    fn the_mean_of_a_line_is_its_value_at_the_midpoint() {
        let (low, high) = ([0.0, 0.1, 0.3, 0.5 - 1e-15], [0.0, 0.9, 0.4, 0.5 + 1e-15]);
        let mut out = [0.0; 4];
        means(&LINE, &low, &high, &mut out);
        for i in 0..4 {
            assert!((out[i] - (1.0 - low[i] - high[i])).abs() < 1e-14);
        }
    }

    #[test]
    fn quantiles_invert_the_distribution_function() {
        for v in [1e-12, 0.2, 0.5, 0.99] {
            let q = v + 0.9 * v * (1.0 - v);
            assert!((LINE.quantile(&[0.9], q) / v - 1.0).abs() < 1e-12);
        }
    }
}
