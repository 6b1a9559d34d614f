"""The conformance suite. Its public interface is the `systemone-conformance` command."""
