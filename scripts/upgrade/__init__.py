"""The only code that knows an older format. It is called where a file is opened."""
