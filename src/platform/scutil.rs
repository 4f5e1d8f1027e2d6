//! Reads what macOS's `scutil --proxy` prints.

/// The hosts that bypass the proxy. `<local>` stands for the names with no dot, as it does on Windows.
pub fn proxy_exceptions(printed: &str) -> Vec<String> {
    // The settings of single interfaces follow, under `__SCOPED__`.
    let settings = || {
        printed
            .lines()
            .map(str::trim)
            .take_while(|line| !line.starts_with("__"))
    };

    let listed = settings()
        .skip_while(|line| !line.starts_with("ExceptionsList"))
        .skip(1)
        .map_while(|line| Some(line.split_once(" : ")?.1));
    let simple_names = settings().any(|line| line == "ExcludeSimpleHostnames : 1");
    listed
        .chain(simple_names.then_some("<local>"))
        .map(Into::into)
        .collect()
}

#[test]
fn the_exceptions_are_those_of_the_whole_system() {
    let printed = "<dictionary> {
  ExceptionsList : <array> {
    0 : *.local
    1 : 169.254/16
  }
  ExcludeSimpleHostnames : 1
  HTTPEnable : 1
  __SCOPED__ : <dictionary> {
    en0 : <dictionary> {
      ExceptionsList : <array> {
        0 : only.on.en0
      }
    }
  }
}";
    assert_eq!(proxy_exceptions(printed), ["*.local", "169.254/16", "<local>"]);
    assert!(proxy_exceptions("<dictionary> {\n  HTTPEnable : 1\n}").is_empty());
}
