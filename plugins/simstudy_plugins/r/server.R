# R's side of simstudy: it sources a study's files, and calls their functions on request.
# Usage: Rscript server.R contents.R PORT
#
# Requests come several at a time. Each is list(action, ...), and gets its own reply, which is
# list(outcome, value, warnings) and holds only doubles, text and lists, without attributes.
# All of this lives outside the global environment,
# which is the user's.
local(envir = new.env(parent = baseenv()), {
  LONGEST_WAIT <- 31 * 24 * 60 * 60
  LONGEST_CALL <- 200
  MERSENNE_TWISTER <- c(10403L, 624L) # R's default generators, with a state that is yet to be used.

  arguments <- commandArgs(trailingOnly = TRUE)
  sys.source(arguments[1], environment())
  python <- socketConnection("127.0.0.1", as.integer(arguments[2]), blocking = TRUE,
                             open = "a+b", timeout = LONGEST_WAIT, options = "no-delay")
  writeBin(charToRaw(Sys.getenv("SIMSTUDY_R_PASSWORD")), python)
  Sys.unsetenv("SIMSTUDY_R_PASSWORD")
  if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))

  receive <- function() {
    size <- readBin(python, "integer")
    if (length(size) == 0) quit("no")
    unserialize(readBin(python, "raw", size))
  }

  send <- function(outcome, value, warnings = character()) {
    content <- serialize(list(outcome, value, warnings), NULL, xdr = FALSE, version = 2)
    writeBin(c(writeBin(length(content), raw()), content), python)
  }

  as_text <- function(x) enc2utf8(as.character(x))

  # Sourcing ---------------------------------------------------------------------------------------

  # A file's code. Python holds each file as it first read it, so workers need no shared disk.
  code_of <- function(path) {
    send("source", as_text(path))
    reply <- receive()
    if (reply[1] == "error") stop(reply[2], call. = FALSE)
    parse(text = reply[2], srcfile = path, keep.source = FALSE, encoding = "UTF-8")
  }

  # Stands in for base R's `source`.
  source_from_python <- function(file, local = FALSE, chdir = FALSE, ...) {
    environment <- globalenv()
    if (isTRUE(local)) environment <- parent.frame()
    if (is.environment(local)) environment <- local
    if (!is.character(file)) return(source(file, local = environment, ...))
    code <- code_of(file)
    if (chdir && dir.exists(dirname(file))) {
      previous <- setwd(dirname(file))
      on.exit(setwd(previous))
    }
    remember_setup(code)
    invisible(list(value = eval(code, environment), visible = FALSE))
  }
  attach(list(source = source_from_python), name = "simstudy", warn.conflicts = FALSE)

  # Sources the study's files. Gives the names that each file defined or changed.
  load_files <- function(paths) {
    set.seed(1) # Whatever a file draws as it is sourced is then the same in every process.
    lapply(paths, function(path) {
      before <- as.list(globalenv())
      source_from_python(path)
      after <- as.list(globalenv())
      is_new <- function(name) is.function(after[[name]]) && !identical(after[[name]], before[[name]])
      as_text(Filter(is_new, names(after)))
    })
  }

  # Calling ----------------------------------------------------------------------------------------

  call_function <- function(name, first, options, seed) {
    assign(".Random.seed", c(MERSENNE_TWISTER, seed), globalenv())
    call <- as.call(c(list(as.name(name), as.name(names(first))), options))
    eval(call, first, globalenv())
  }

  # The data frames of the block that is being fitted, each still serialised.
  block <- list()

  hold <- function(frames) {
    block <<- frames
    NULL
  }

  # An estimator's answer as a table: its columns' names, and the columns. A number has no name.
  estimate <- function(name, options, seed, position) {
    answer <- call_function(name, list(data = unserialize(block[[position]])), options, seed)
    if (!is.list(answer) && !is.numeric(answer) && !is.logical(answer)) {
      stop(name, " returned ", class(answer)[1], ", not a number, a list or a data frame", call. = FALSE)
    }
    list(as.double(c(is.data.frame(answer), is.list(answer))), as_text(names(answer)), lapply(unname(as.list(unclass(answer))), plain))
  }

  plain <- function(x) {
    if (is.numeric(x) || is.logical(x)) return(as.double(x))
    if (is.character(x) || is.factor(x)) return(as_text(x))
    NULL
  }

  # A generator's data frame: its columns' names, and for each column its kind, values and levels.
  draw <- function(name, options, seed, n) {
    frame <- call_function(name, list(n = n), options, seed)
    if (!is.data.frame(frame)) stop(name, " returned ", class(frame)[1], ", not a data frame", call. = FALSE)
    list(as_text(names(frame)), lapply(unname(as.list(frame)), function(x) {
      if (is.factor(x)) return(list("factor", as.double(x), as_text(levels(x))))
      if (is.character(x)) return(list("text", as_text(x), NULL))
      if (is.list(x)) stop(name, " returned a column that is a list", call. = FALSE)
      list(if (NCOL(x) > 1) "matrix" else typeof(x), as.double(x), as.double(NCOL(x)))
    }))
  }

  generate <- function(name, options, seeds, sizes) {
    lapply(seq_along(seeds), function(i) draw(name, options, seeds[[i]], sizes[i]))
  }

  # Serving ----------------------------------------------------------------------------------------

  # The calls of the user's code, from the last of ours down to the one that failed.
  traceback_lines <- function(calls) {
    lines <- vapply(calls, function(call) substr(deparse(call, nlines = 1), 1, LONGEST_CALL), "")
    ours <- which(lines %in% c("eval(call, first, globalenv())", "eval(code, environment)"))
    is_handler <- grepl("^(\\.handleSimpleError|h\\(simpleError|\\(function \\(error\\))", lines)
    paste(" ", lines[seq_along(lines) > max(ours, 0) & !is_handler])
  }

  actions <- list(load = load_files, contents = contents, versions = versions,
                  hold = hold, estimate = estimate, generate = generate)

  answer <- function(request) {
    warnings <- character()
    calls <- list()
    keep_warning <- function(warning) {
      if (getOption("warn") >= 2) return() # The user has asked for warnings to be errors.
      warnings <<- union(warnings, as_text(conditionMessage(warning)))
      tryInvokeRestart("muffleWarning")
    }
    tryCatch({
      value <- withCallingHandlers(
        do.call(actions[[request[[1]]]], request[-1]),
        warning = keep_warning,
        error = function(error) calls <<- sys.calls()
      )
      send("value", value, warnings)
    }, error = function(error) {
      message <- paste(conditionMessage(error), collapse = "\n")
      send("error", as_text(c(message, if (length(calls)) traceback_lines(calls))), warnings)
    })
  }

  repeat for (request in receive()) answer(request)
})
