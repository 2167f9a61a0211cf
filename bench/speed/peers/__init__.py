"""What driftmon is compared with. These run in the peers' environment."""
