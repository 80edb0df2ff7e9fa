"""What every fit runs on: kernels, threads, a clock and checks of its parameters."""
