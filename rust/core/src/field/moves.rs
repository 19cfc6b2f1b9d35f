//! A chain's moves of the hyperparameters and of the model.
//!
//! Most are screened by the approximation before the likelihood corrects them (Christen and Fox,
//! "Markov chain Monte Carlo using an approximation"). A move that ends in a proposal returns its
//! probability of acceptance.

use rand::RngExt;

use super::chain::Chain;
use super::data::Data;
use super::family::Model;
use super::posterior::rotate_back;
use super::state::{Component, State};
use crate::numeric::variates::{accept, exponential, normals};
use crate::numeric::{add_scaled, dot};

impl Chain {
    /// A model, with probabilities in proportion to the exponential of `log_odds`.
    pub(super) fn choose(&mut self, log_odds: impl Fn(&Model) -> f64) -> Option<usize> {
        let keys = self
            .family
            .models
            .iter()
            .map(|model| log_odds(model) - exponential(&mut self.rng).ln());
        Some(keys.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    /// A random walk of the hyperparameters, if it passes the screen.
    pub(super) fn random_walk(&mut self) -> Option<Component> {
        let Component { model, given } = self.state.component.clone();
        let hyper = self
            .family
            .model(model)
            .proposal
            .random_walk(&given.hyper, &mut self.rng);
        let next = self.component(model, hyper)?;
        accept(&mut self.rng, next.given.marginal - given.marginal).then_some(next)
    }

    /// A model and hyperparameters drawn afresh, if they pass the screen.
    pub(super) fn independent(&mut self) -> Option<Component> {
        let model = self.choose(|(model, log_prior)| model.log_evidence + log_prior)?;
        let hyper = self.family.model(model).proposal.sample(&mut self.rng);
        let next = self.component(model, hyper)?;
        let log_weight = |Component { model, given }: &Component| {
            let model = self.family.model(*model);
            model.log_marginal(given)
                - model.log_evidence
                - model.proposal.log_density(&given.hyper)
        };
        let log_ratio = log_weight(&next) - log_weight(&self.state.component);
        accept(&mut self.rng, log_ratio).then_some(next)
    }

    /// Offers a screened component at the present position.
    pub(super) fn switch(&mut self, data: &Data, component: Component) -> Option<f64> {
        let state = self.evaluate(data, component, self.state.point.position.clone())?;
        Some(self.offer(
            state.point.log_density - self.state.point.log_density,
            state,
        ))
    }

    /// The position at which a component has these coefficients, and the bins' present one.
    fn whitened(&self, component: &Component, coefficients: &[f64]) -> Vec<f64> {
        let mut position = self.state.point.position.clone();
        component.given.whiten(coefficients, &mut position);
        rotate_back(self.family.rotation(component.model), &mut position);
        position
    }

    /// Moves the hyperparameters with the coefficients held, which leaves the likelihood alone.
    pub(super) fn centred_move(&mut self, data: &Data) -> Option<()> {
        let (draw, family) = (&self.state.draw, &self.family);
        let scales = &family.model(draw.model).quadratic.scales;
        let hyper = scales.random_walk(draw.hyper.clone(), &draw.coefficients, &mut self.rng)?;
        let component = self.component(draw.model, hyper)?;
        let position = self.whitened(&component, &draw.coefficients);
        self.state = self.evaluate(data, component, position)?;
        Some(())
    }

    /// The log of prior × likelihood given the model, over the standard normal density.
    fn log_ratio(
        &self,
        State {
            component, point, ..
        }: &State,
    ) -> f64 {
        point.log_density
            + self
                .family
                .model(component.model)
                .log_marginal(&component.given)
    }

    /// Proposes a model, hyperparameters and coefficients from the prior.
    pub(super) fn prior_move(&mut self, data: &Data) -> Option<f64> {
        let model = self.choose(|(_, log_prior)| *log_prior)?;
        let hyper = normals(&mut self.rng, self.state.draw.hyper.len());
        let component = self.component(model, hyper)?;
        let mut coefficients = normals(&mut self.rng, component.given.sd.len());
        coefficients
            .iter_mut()
            .zip(&component.given.sd)
            .for_each(|(x, sd)| *x *= sd);
        let position = self.whitened(&component, &coefficients);
        let state = self.evaluate(data, component, position)?;
        let log_weight = |state: &State| {
            let (given, position) = (&state.component.given, &state.point.position);
            let standardised = state
                .draw
                .coefficients
                .iter()
                .zip(&given.sd)
                .map(|(x, sd)| (x / sd).powi(2));
            let squares = standardised.sum::<f64>() + dot(&given.hyper, &given.hyper)
                - dot(position, position);
            self.log_ratio(state) + 0.5 * squares + given.log_determinant
        };
        Some(self.offer(log_weight(&state) - log_weight(&self.state), state))
    }

    /// A step to a nearby model, with the hyperparameters as far from their mode as now.
    pub(super) fn neighbour_move(&mut self, data: &Data) -> Option<f64> {
        let (from, distance) = (
            self.state.draw.model,
            1 + usize::from(self.rng.random_bool(0.3)),
        );
        let to = if self.rng.random_bool(0.5) {
            from + distance
        } else {
            from.checked_sub(distance)?
        };
        let (model, log_prior) = self.family.models.get(to)?;
        let log_odds = log_prior - self.family.models[from].1;
        let (mut hyper, position) = (
            self.state.draw.hyper.clone(),
            self.state.point.position.clone(),
        );
        add_scaled(&mut hyper, 1.0, model.hyper());
        add_scaled(&mut hyper, -1.0, self.family.model(from).hyper());
        let state = self.evaluate(data, self.component(to, hyper)?, position)?;
        Some(self.offer(
            log_odds + self.log_ratio(&state) - self.log_ratio(&self.state),
            state,
        ))
    }

    /// Moves to `state` by Metropolis's rule.
    fn offer(&mut self, log_ratio: f64, state: State) -> f64 {
        if accept(&mut self.rng, log_ratio) {
            self.state = state;
        }
        log_ratio.exp().min(1.0)
    }
}
