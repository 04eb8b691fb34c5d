"""One question a module: a Problem in, a frozen result out."""
