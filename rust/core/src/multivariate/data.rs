//! The rows as the sampler reads them: by columns, padded to whole blocks.

use super::normal::squeezed;

/// The rows that go through the likelihood together.
pub const BLOCK: usize = 32;

/// Stands for an infinite score, so that a warp can be applied to it.
const FAR: f64 = 1e3;

/// Scores within an interval shorter than this hardly matter, and are redrawn less often.
const NARROW: f64 = 0.15;

/// A score that is known only to lie in an interval.
pub struct Latent {
    pub row: u32,
    pub low: f32,
    pub high: f32,
}

#[derive(Default)]
pub struct Column {
    pub wide: Vec<Latent>,
    pub narrow: Vec<Latent>,
    /// Whether each row lacks a value. Such rows are among the `wide`.
    pub missing: Vec<bool>,
}

pub struct Category {
    /// Where its levels start among those of all categories, and how many it has.
    pub offset: usize,
    pub levels: usize,
    /// Each row's level among those of all categories; one past them all if it is missing.
    pub codes: Vec<u32>,
}

pub struct Data {
    pub rows: usize,
    /// The length of a padded column.
    pub stride: usize,
    pub columns: Vec<Column>,
    /// The scores, with each latent one at the median of its interval.
    pub scores: Vec<f32>,
    pub categories: Vec<Category>,
    pub levels: usize,
    /// How much each row counts; 0 in the padding.
    pub weights: Vec<f64>,
}

impl Data {
    /// `low` and `high` hold `width` ordered variables, one after the other. `codes` holds the
    /// categories likewise, with a negative code for a gap.
    pub fn new(
        width: usize,
        (low, high): (&[f64], &[f64]),
        codes: &[i64],
        levels: &[usize],
        weights: &[f64],
    ) -> Self {
        let (rows, total) = (weights.len(), levels.iter().sum());
        let stride = rows.next_multiple_of(BLOCK);
        let mut scores = vec![0.0; width * stride];
        let mut columns: Vec<Column> = (0..width).map(|_| Column::default()).collect();
        for (j, column) in columns.iter_mut().enumerate() {
            for row in 0..rows {
                let (a, b) = (low[j * rows + row].max(-FAR), high[j * rows + row].min(FAR));
                column.missing.push(b - a == 2.0 * FAR);
                scores[j * stride + row] = if a < b { squeezed(0.0, a, b).0 } else { a } as f32;
                if a < b {
                    let list = if b - a < NARROW {
                        &mut column.narrow
                    } else {
                        &mut column.wide
                    };
                    list.push(Latent {
                        row: row as u32,
                        low: a as f32,
                        high: b as f32,
                    });
                }
            }
        }
        let category = |c: usize| {
            let offset = levels[..c].iter().sum();
            let code = |row: usize| match row < rows && codes[c * rows + row] >= 0 {
                true => offset + codes[c * rows + row] as usize,
                false => total,
            };
            Category {
                offset,
                levels: levels[c],
                codes: (0..stride).map(|i| code(i) as u32).collect(),
            }
        };
        let mut weights = weights.to_vec();
        weights.resize(stride, 0.0);
        let categories = (0..levels.len()).map(category).collect();
        Self {
            rows,
            stride,
            columns,
            scores,
            categories,
            levels: total,
            weights,
        }
    }

    /// The number of ordered variables.
    pub fn width(&self) -> usize {
        self.columns.len()
    }
}
