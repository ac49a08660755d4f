"""The example nets that come with the package, with the data that they train on."""
