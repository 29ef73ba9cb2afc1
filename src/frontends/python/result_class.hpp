// A helper for binding the library's plain result structs.
#pragma once

#include "frontends/python/binding.hpp"

namespace preheat::python {

/// Binds a struct that the library returns, so that it behaves like a frozen dataclass. Each field is listed once, and
/// becomes a read-only attribute, a part of `repr` and `==`, and with `pickles` a part of the pickle.
///
/// A pickle holds the members by position, so their order must not change.
template <class T>
class ResultClass {
 public:
  ResultClass(nb::module_& module, const char* name, const char* doc) : class_(module, name, doc) {
    const auto values = [names = names_](nb::handle self) {
      nb::list result;
      for (const char* field : *names) result.append(self.attr(field));
      return result;
    };
    class_.def("__repr__", [name, names = names_](nb::handle self) {
      std::string text;
      for (const char* field : *names)
        text += fmt::format("{}{}={}", text.empty() ? "" : ", ", field, nb::repr(self.attr(field)).c_str());
      return fmt::format("{}({})", name, text);
    });
    class_.def(
        "__eq__",
        [values](nb::handle self, nb::handle other) {
          return other.type().is(self.type()) && values(self).equal(values(other));
        },
        "other"_a.none());
    class_.attr("__hash__") = nb::none();
  }

  /// Adds a member as an attribute. An enumeration appears as its name, as in the command line's JSON.
  template <class Member>
  ResultClass& field(const char* name, Member T::* member) {
    return stored(member).computed(name, [member](const T& self) { return to_attribute(self.*member); });
  }
  /// Adds a member to the pickle only, for one that a `computed` attribute is made from.
  template <class Member>
  ResultClass& stored(Member T::* member) {
    stored_.push_back({[member](const T& self) { return to_state(self.*member); },
                       [member](T& self, nb::handle value) { restore(self.*member, value); }});
    return *this;
  }
  /// Adds an attribute that `getter` works out. It is not pickled.
  template <class Getter>
  ResultClass& computed(const char* name, Getter getter) {
    names_->push_back(name);
    class_.def_prop_ro(name, getter);
    return *this;
  }

  /// Makes the class picklable. Call it after the last field.
  void pickles() {
    class_.def("__getstate__", [members = stored_](const T& self) {
      nb::list state;
      for (const Stored& member : members) state.append(member.save(self));
      return nb::object(state);
    });
    class_.def("__setstate__", [members = stored_](T* self, nb::handle state) {
      T value;
      for (std::size_t i = 0; i < members.size(); ++i) members[i].restore(value, nb::object(state[i]));
      new (self) T(std::move(value));
    });
  }

  /// Returns nanobind's class, for adding methods.
  nb::class_<T>& bound() { return class_; }

 private:
  template <class Member>
  static auto to_attribute(const Member& value) {
    if constexpr (std::is_enum_v<Member>) {
      return to_str(to_string(value));
    } else if constexpr (std::is_same_v<Member, std::string>) {
      return to_str(value);
    } else {
      return value;
    }
  }

  template <class Member>
  static nb::object to_state(const Member& value) {
    if constexpr (std::is_enum_v<Member>) {
      return nb::int_(static_cast<int>(value));
    } else if constexpr (std::is_same_v<Member, std::string>) {
      return to_bytes(value);
    } else {
      return nb::cast(Member(value));
    }
  }
  template <class Member>
  static void restore(Member& member, nb::handle value) {
    if constexpr (std::is_enum_v<Member>) {
      member = static_cast<Member>(nb::cast<int>(value));
    } else if constexpr (std::is_same_v<Member, std::string>) {
      member = view_of(nb::cast<nb::bytes>(value));
    } else {
      member = nb::cast<Member>(value);
    }
  }

  struct Stored {
    std::function<nb::object(const T&)> save;
    std::function<void(T&, nb::handle)> restore;
  };

  nb::class_<T> class_;
  std::vector<Stored> stored_;
  std::shared_ptr<std::vector<const char*>> names_ = std::make_shared<std::vector<const char*>>();
};

}  // namespace preheat::python
