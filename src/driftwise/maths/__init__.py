"""The papers' equations, each a small pure function.

Mou, on policy evaluation:

    (5b), (14b)              the discount weights κᵢ      discount.lagrange_weights, from discount.power_moments
    (5a), (14a)              a window's reward Σ κᵢRᵢ     discount.window_gains; discount.step_gains at order 2
    (14a)                    the linear system for θ      driftwise.evaluation.estimators.moments
    (10), (11)               the diffusion matrix Λ       generator.diffusion_matrix
    (13), Proposition 1      the advantage rate           generator.advantage_rate

Nguyen, on q-convergence, which numbers its sections and not its equations:

    section 2                the generator Lᵃ             generator.generator
    section 2                the finite-horizon rate qᵘ   rates.horizon_weights
    section 3                Richardson's correction      rates.richardson_weights
    section 4                the soft maximum H           rates.soft_maximum
    section 5                the flow V ← V + τ H(V)      driftwise.control.solvers.flow
"""
