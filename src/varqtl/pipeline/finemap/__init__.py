"""From hits to variants: credible sets, colocalisation, and the LD behind them."""
