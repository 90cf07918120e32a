# What the user's functions are, and all that each depends on, from which its key is made.
# Comments, layout, and functions that it cannot reach are left out.

# With these, code can reach any global without naming it.
REFLECTION <- c("get", "get0", "mget", "do.call", "match.fun", "parse", "str2lang", "as.name", "as.symbol")

# The statements of the sourced files that do more than define a function, such as `options(...)`.
setup <- list()

remember_setup <- function(code) {
  defines_function <- function(statement) {
    is_call_to(statement, c("<-", "=")) && is.name(statement[[2]]) && is_call_to(statement[[3]], "function")
  }
  setup <<- unique(c(setup, Filter(Negate(defines_function), as.list(code))))
}

is_call_to <- function(code, names) is.call(code) && is.name(code[[1]]) && as.character(code[[1]]) %in% names

# Every name and text in some code or value. A text may name a function, as in `sapply(x, "f")`.
words_in <- function(x) {
  if (is.name(x) || is.character(x)) return(as.character(x))
  if (is.function(x) && !is_users(x)) return(character())
  if (is.function(x)) return(words_in(list(formals(x), body(x))))
  if (is.call(x) || is.list(x) || is.expression(x)) return(unique(unlist(lapply(unclass(as.list(x)), words_in))))
  character()
}

is_users <- function(f) !is.primitive(f) && identical(topenv(environment(f)), globalenv())

# The globals that some code reaches. Any method may be reached, by dispatch.
reached_from <- function(code) {
  globals <- sort(setdiff(ls(globalenv(), all.names = TRUE), ".Random.seed"), method = "radix")
  is_method <- function(name) isTRUE(suppressWarnings(utils::isS3method(name, envir = globalenv())))
  words <- c(words_in(code), Filter(is_method, globals))
  reached <- character()
  while (length(further <- setdiff(intersect(globals, words), reached))) {
    reached <- c(reached, further)
    words <- c(words, words_in(mget(further, globalenv())))
    if (any(REFLECTION %in% words)) words <- c(words, globals)
  }
  list(globals = intersect(globals, reached), words = unique(words))
}

# A value as text that changes whenever it does. Compiling a function changes its bytes, not its code.
as_written <- function(x) {
  if (is.function(x) && identical(environment(x), globalenv())) x <- list(formals(x), body(x))
  if (is.language(x)) return(paste(deparse(x, control = "exact"), collapse = "\n"))
  file <- tempfile()
  on.exit(unlink(file))
  saveRDS(x, file, version = 2, compress = FALSE)
  unname(tools::md5sum(file))
}

# The files that some code sources by a path that is written out, with all that those source.
sourced_by <- function(x) {
  if (is.function(x)) return(if (is_users(x)) sourced_by(body(x)))
  if (is_call_to(x, "source") && length(x) > 1 && is.character(x[[2]])) {
    return(tryCatch(list(code_of(x[[2]])), error = function(error) NULL))
  }
  if (is.call(x) || is.list(x)) do.call(c, lapply(unname(unclass(as.list(x))), sourced_by))
}

# A package's version and requirements. They are slow to read, and every function asks for them.
descriptions <- list()

description_of <- function(package) {
  if (is.null(descriptions[[package]])) {
    fields <- c("Version", "Depends", "Imports")
    descriptions[[package]] <<- suppressWarnings(utils::packageDescription(package, fields = fields, encoding = NA))
  }
  descriptions[[package]]
}

# The packages that are loaded or that these words name, with all that those require.
packages_behind <- function(words) {
  installed <- list.files(.libPaths())
  waiting <- c(loadedNamespaces(), intersect(words, installed))
  packages <- character()
  while (length(further <- setdiff(intersect(waiting, installed), packages))) {
    packages <- c(packages, further)
    required <- unlist(lapply(further, function(package) description_of(package)[-1]))
    waiting <- trimws(sub("\\(.*", "", unlist(strsplit(as.character(required), ","))))
  }
  sort(packages, method = "radix")
}

# The version of R, and then of each of these packages.
versions <- function(packages) {
  version_of <- function(package) as.character(description_of(package)[[1]])
  as_text(c(as.character(getRversion()), vapply(packages, version_of, "")))
}

# An argument's default, as far as a study needs to know it.
default_kind <- function(name, f) {
  if (identical(formals(f)[[name]], quote(expr = ))) {
    return(if ("missing" %in% all.names(body(f))) "other" else "none")
  }
  if (isTRUE(formals(f)[[name]]) || isFALSE(formals(f)[[name]])) "logical" else "other"
}

# For one function: its arguments, their defaults, all that it reaches, and its packages.
contents <- function(name) {
  f <- get(name, globalenv())
  arguments <- as_text(names(formals(f)))
  lazy <- sourced_by(mget(reached_from(list(name, setup))$globals, globalenv()))
  reached <- reached_from(list(name, setup, lazy))
  values <- c(setup, lazy, mget(reached$globals, globalenv()))
  list(arguments, as_text(vapply(arguments, default_kind, "", f)),
       as_text(c(reached$globals, vapply(values, as_written, ""))), as_text(packages_behind(reached$words)))
}
