//! The exact log-likelihood Σ counts[i] log(1 + features[i] · coefficients).

/// Rows that are evaluated side by side.
const LANES: usize = 16;

/// Blocks between logarithms. A factor is 0 or from 2^-53 to 2, so the product stays in range.
const STRETCH: usize = 16;

pub struct Likelihood {
    terms: usize,
    /// The rows seen once, term by term within each block of `LANES`, padded with zeros.
    blocks: Vec<[f64; LANES]>,
    /// The other rows, each followed by its count.
    repeated: Vec<f64>,
}

impl Likelihood {
    /// `features` has shape (rows, terms).
    pub fn new(features: &[f64], counts: &[f64], terms: usize) -> Self {
        let (mut blocks, mut repeated, mut lane) = (Vec::new(), Vec::new(), 0);
        for (row, &count) in features.chunks_exact(terms).zip(counts) {
            if count != 1.0 {
                repeated.extend_from_slice(row);
                repeated.push(count);
                continue;
            }
            if lane == 0 {
                blocks.resize(blocks.len() + terms, [0.0; LANES]);
            }
            for (column, &feature) in blocks.iter_mut().rev().zip(row.iter().rev()) {
                column[lane] = feature;
            }
            lane = (lane + 1) % LANES;
        }
        Self {
            terms,
            blocks,
            repeated,
        }
    }

    pub fn at(&self, coefficients: &[f64]) -> f64 {
        let repeated = self.repeated.chunks_exact(self.terms + 1).map(|row| {
            let excess: f64 = row.iter().zip(coefficients).map(|(x, u)| x * u).sum();
            row[self.terms] * excess.max(-1.0).ln_1p()
        });
        log_product(&self.blocks, coefficients) + repeated.sum::<f64>()
    }
}

#[multiversion::multiversion(targets = "simd")]
fn log_product(blocks: &[[f64; LANES]], coefficients: &[f64]) -> f64 {
    let mut total = 0.0;
    for stretch in blocks.chunks(STRETCH * coefficients.len()) {
        let mut product = [1.0; LANES];
        for block in stretch.chunks_exact(coefficients.len()) {
            let mut excess = [0.0; LANES];
            for (column, coefficient) in block.iter().zip(coefficients) {
                for lane in 0..LANES {
                    excess[lane] += column[lane] * coefficient;
                }
            }
            for lane in 0..LANES {
                let density = 1.0 + excess[lane];
                product[lane] *= if density > 0.0 { density } else { 0.0 };
            }
        }
        total += log_of_lanes(&product);
    }
    total
}

/// The logarithm of a product of factors below 2^16, with one logarithm unless it underflows.
#[inline(always)]
pub fn log_of_lanes(factors: &[f64]) -> f64 {
    let product: f64 = factors.iter().product();
    if product > 1e-200 {
        product.ln()
    } else {
        factors.iter().map(|f| f.ln()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_agree_with_a_plain_sum() {
        let features: Vec<f64> = (0..3000).map(|i| f64::from(i).sin()).collect();
        let counts: Vec<f64> = (0..1000)
            .map(|i| if i % 7 == 0 { 3.0 } else { 1.0 })
            .collect();
        let plain: f64 = (features.chunks(3).zip(&counts))
            .map(|(x, count)| count * (1.0 + 0.5 * x[0] - 0.3 * x[1] + 0.2 * x[2]).ln())
            .sum();
        let fast = Likelihood::new(&features, &counts, 3).at(&[0.5, -0.3, 0.2]);
        assert!((fast - plain).abs() < 1e-10);
    }
}
